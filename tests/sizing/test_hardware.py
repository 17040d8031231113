"""A cluster's GPUs. `kubectl` is a script here, since other tests share the lab's one node."""

import json

import pytest

from tests.support.project import column

H100 = {
    "nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3",
    "nvidia.com/gpu.memory": "81559",
    "nvidia.com/gpu.count": "8",
}
GKE = "cloud.google.com/gke-accelerator"


def node(labels, gpus=None, **spec):
    return {"metadata": {"labels": labels}, "spec": spec, "status": {"allocatable": {"nvidia.com/gpu": gpus}}}


MIXED = [
    *[node(H100)] * 3,
    node({GKE: "nvidia-h200-141gb"}, "8"),
    node({GKE: "nvidia-h200-141gb"}, "8", unschedulable=True),
    node({GKE: "nvidia-tesla-a100", f"{GKE}-count": "2"}),
    node({f"{GKE}-count": "16"}),
]


@pytest.fixture
def cluster(project, model, monkeypatch):
    def with_nodes(nodes, **keys):
        listed = project.write("nodes.json", json.dumps({"items": nodes}))
        script = f"[ \"$1 $4\" = 'get nodes' ] && cat '{listed}'" if nodes is not None else "echo Forbidden >&2; exit 1"
        project.write("bin/kubectl", f"#!/bin/sh\n{script}\n").chmod(0o755)
        monkeypatch.setenv("PATH", str(project.folder / "bin"), prepend=":")
        monkeypatch.setenv("KUBECONFIG", str(project.write("config", {"contexts": [{"name": "c"}]})))
        project.site(clusters={"c": {"kind": "kubernetes", "context": "c", **keys}})
        return [
            model({"model.safetensors": 200_000 if not keys.get("gpu_budget") else 100}, num_experts=64),
            "--cluster=c",
        ]

    return with_nodes


@pytest.mark.parametrize(
    ("nodes", "keys", "flags", "expected"),
    [
        (MIXED, {}, [], (143771, 8, 8, 1)),
        (MIXED, {"gpu": "h100"}, [], (81559, 8, 24, 0)),
        (MIXED, {"gpu": "h200", "gpus_per_node": 4}, ["--gpu=H100"], (81559, 8, 24, 0)),
        (MIXED, {"gpu_budget": 4}, ["--gpu=a100-40gb"], (40960, 2, 2, 0)),
        (MIXED, {"gpu_budget": 4}, ["--gpu=h100"], (81559, 8, 4, 0)),
        ([node({}, "4")] * 4, {"gpu_memory_mib": 70000}, [], (70000, 4, 16, 0)),
        (None, {"gpu": "h100"}, [], (81559, 8, 24, 1)),
    ],
)
def test_flags_outrank_the_site_which_outranks_the_nodes(cluster, size, nodes, keys, flags, expected):
    found = size(*cluster(nodes, **keys), *flags)
    assert (*column([found], "gpu_memory_mib", "gpus_per_node", "max_gpus")[0], len(found["warnings"])) == expected


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [([node({GKE: "nvidia-x1"}, "8")], "`gpu_memory_mib`"), ([node({})], "no node with GPUs"), (None, "Forbidden")],
)
def test_gpus_that_cannot_be_told_are_an_error_that_says_what_to_set(project, cluster, nodes, cause):
    assert cause in project.refusal("size", *cluster(nodes))
