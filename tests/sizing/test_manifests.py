import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from benchwatch.recipes import dynamo as editor
from benchwatch.recipes.dynamo.editing import model_of, workers_of
from benchwatch.recipes.dynamo.layout import Layout, set_layout
from tests.support import dynamo
from tests.support.samples import sample_cases

CLAIM = [
    "--model-cache-pvc-name=model-cache",
    "--model-cache-pvc-mount-path=/opt/models/",
    "--model-cache-pvc-path=/it's 1",
]
WEIGHTS = "/opt/models/it's 1"
DEP16 = {
    "vllm": {"--tensor-parallel-size": "1", "--data-parallel-size": "16", "--enable-expert-parallel": True},
    "sglang": {"--ep-size": "16", "--dp-size": "16", "--enable-dp-attention": True},
    "trtllm": {},
}


@pytest.fixture
def graphs(project, model, size):
    def written(*flags):
        folder = model({"model.safetensors": 100}, num_experts=64, num_key_value_heads=16)
        found = size(folder, "--gpu=h100", "--max-gpus=16", "--out", project.folder / "out", *flags)
        files = {f"{each['strategy']}{each['gpus']}": Path(each["manifest"]) for each in found["candidates"]}
        return {layout: yaml.safe_load(file.read_text()) for layout, file in files.items()}

    return written


def flags_of(part):
    """As the engine gets them: a real shell reads a shell's string."""
    words = [*part.container.get("command", []), *part.container.get("args", [])]
    if words[1] == "-c":
        env = {each["name"]: each.get("value", "") for each in part.container.get("env", [])}
        script = f'python3() {{ printf "%s\\n" "$@"; }}; {words[2]}'
        words = subprocess.check_output(
            ["sh", "-c", script], env=env | {"PATH": os.environ["PATH"]}, text=True
        ).splitlines()
    words = [piece for word in words for piece in (word.split("=", 1) if word.startswith("--") else [word])]
    pairs = zip(words, [*words[1:], "--"], strict=True)
    return {flag: True if value.startswith("--") else value for flag, value in pairs if flag.startswith("--")}


def check(graphs):
    assert len({graph["metadata"]["name"] for graph in graphs.values()}) == len(graphs)
    for graph in graphs.values():
        assert len(graph["metadata"]["name"]) <= editor.name_budget(graph, least=0)
        assert model_of(graph) == ("org/m", WEIGHTS)
    for layout, size in (("tep2", (2, 1)), ("dep16", (8, 2))):
        assert {(part.gpus_per_pod, part.nodes_per_replica) for part in workers_of(graphs[layout])} == {size}
    for part in editor.parts_of(graphs["dep16"]):
        flags, mounts = flags_of(part), part.spec.get("volumeMounts") or part.container["volumeMounts"]
        assert flags.get("--model", flags.get("--model-path")) == WEIGHTS
        assert flags["--served-model-name" if part.is_worker else "--model-name"] == "org/m"
        assert (part.container["image"], bool(part.spec["runtimeVersionOverride"]), len(mounts)) == (
            "r/i:2026-03-01",
            True,
            1,
        )
        assert not part.is_worker or DEP16[part.backend].items() <= flags.items()
        if part.is_worker and part.backend == "trtllm":
            wanted = {"tensor_parallel_size": 16, "moe_expert_parallel_size": 16, "enable_attention_dp": True}
            assert wanted.items() <= json.loads(flags["--override-engine-args"]).items()


@pytest.mark.parametrize("source", [*DEP16, *sample_cases("dynamo/*.yaml")])
def test_the_shipped_graphs_and_dynamos_own_are_edited(graphs, source):
    flag = f"--backend={source}" if source in DEP16 else f"--config={source}"
    check(graphs(flag, *CLAIM, "--image=r/i:2026-03-01", "--served-model-name=org/m"))


def worker_with(*words, **container):
    graph = dynamo.alpha({"command": list(words[:-1]), "args": [words[-1]], **container})
    return graph, next(part for part in workers_of(graph) if part.container["args"] == [words[-1]])


def test_a_shell_string_is_edited_in_place_and_a_layout_can_be_undone():
    script = (
        "cd /a && python3 -m dynamo.sglang --model-path $M \\\n  --tp=$TP --ep-size 8 --enable-dp-attention 2>&1 | cat"
    )
    _, worker = worker_with("sh", "-c", script, env=[{"name": "M", "value": "m"}, {"name": "TP", "value": "8"}])
    worker.spec.update(
        {
            "multinode": {"nodeCount": 2},
            "resources": {"limits": {"gpu": "4"}, "requests": {"gpu": "4", "cpu": "2"}},
        }
    )
    set_layout(worker, Layout("tp", 2), 8, replicas=3)
    assert worker.container["args"] == [script.replace("8 --enable-dp-attention", "1")]
    assert (worker.container["env"][1]["value"], worker.replicas, "multinode" in worker.spec) == ("2", 3, False)
    assert worker.spec["resources"] == {"limits": {"gpu": "2"}, "requests": {"gpu": "2", "cpu": "2"}}


def test_tensorrt_llms_own_overrides_are_kept():
    _, worker = worker_with("sh", "-c", """python3 -m dynamo.trtllm --override-engine-args '{"a": {"b": 1}}'; true""")
    set_layout(worker, Layout("tep", 4), 8)
    overrides = json.loads(flags_of(worker)["--override-engine-args"])
    assert (overrides["a"], overrides["tensor_parallel_size"], overrides["moe_expert_parallel_size"]) == (
        {"b": 1},
        4,
        4,
    )


def test_the_model_is_read_from_the_config_and_what_is_not_asked_for_stays(project, model, size):
    arguments = f"python3 -m dynamo.vllm --model '{model()}' --served-model-name org/m --tensor-parallel-size 4"
    graph, worker = worker_with("sh", "-c", arguments)
    graph["spec"]["services"] = {worker.name: worker.spec | {"resources": {"limits": {"gpu": "4"}}}}
    worker.container["image"] = "a:1"
    graph["metadata"]["labels"] = {"commit": "12e4567"}
    found = size("--config", project.write("graph.yaml", json.dumps(graph)), "--out", project.folder / "out")
    text = Path(found["candidates"][2]["manifest"]).read_text()
    written = json.loads(json.dumps(yaml.safe_load(text)).replace('"m-tp4"', json.dumps(graph["metadata"]["name"])))
    written["spec"]["services"][worker.name].pop("dynamoNamespace", None)
    graph["spec"]["services"][worker.name].pop("dynamoNamespace", None)
    assert (written, "'12e4567'" in text) == (graph, True)


@pytest.mark.parametrize(
    ("words", "flags", "cause"),
    [
        (["serve", "--model=m"], [], "cannot be determined: it runs none of dynamo.vllm"),
        (["sh", "-c", "./serve.sh --model m"], ["--backend=vllm"], "cannot be added"),
        (["python3", "-m", "dynamo.sglang", "--model-path=m"], ["--backend=vllm"], "runs sglang"),
        (["python3", "-m", "dynamo.vllm", "--config=a"], [], "has no --model"),
    ],
)
def test_a_worker_that_cannot_be_edited_is_an_error_and_nothing_is_written(project, model, words, flags, cause):
    file, out = project.write("graph.yaml", worker_with(*words)[0]), project.folder / "out"
    assert cause in project.refusal("size", model(), "--config", file, "--out", out, "--image=a:1", *flags)
    assert not out.exists()
