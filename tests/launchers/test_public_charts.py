"""Charts with the keys of Google's gpu-recipes, from a git source, and repositories of framework configs."""

import asyncio
import json

import pytest
import yaml

from benchwatch.artifacts import open_store
from benchwatch.launchers.helm.outputs import outputs_of
from benchwatch.model.run_state import Launched
from benchwatch.runs.run_state import RunState
from benchwatch.steps.collect import collect
from benchwatch.steps.launch import launch
from benchwatch.steps.open import open_run
from benchwatch.steps.parse import parse
from benchwatch.steps.record import record
from benchwatch.steps.release import release
from benchwatch.steps.wait import wait
from tests.support.controllers import jobset_controller
from tests.support.public_charts import MAXTEXT, NEMO, PLAIN_VALUES, commit, write_public_charts

SOURCE = {"git": "../upstream", "ref": "main"}
SHARED_MAXTEXT = {
    "chart": "src/helm-charts/jobset",
    "values": "training/plain.yaml",
    "config": "src/frameworks/maxtext.yaml",
}


def recipe(project, helm, **keys):
    helm = {"source": SOURCE, "bucket": "gs://results/", **helm}
    settings = {"kind": "training", "cluster": "lab", "model": "m", "image": "busybox:local", "launch": {"helm": helm}}
    project.write("recipes/demo.yaml", {**settings, **keys})


@pytest.fixture
def upstream(project, offline_helm):
    project.cluster("lab", namespace="perf", queue="a3")
    return write_public_charts(project)


def rendered(plan):
    files, workload = yaml.safe_load_all(plan["launches"])
    job = workload["spec"]["replicatedJobs"][0]["template"] if workload["kind"] == "JobSet" else workload
    return files["data"], workload, job["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("chart_keys", "command", "output", "launcher"),
    [
        (
            SHARED_MAXTEXT | {"arguments": {"remat_policy": "full"}},
            "remat_policy=full steps=25 base_output_directory=gs://results/maxtext-experiments",
            "maxtext-experiments/{id}",
            "maxtext-launcher.sh",
        ),
        (
            {"chart": "src/helm-charts/job", "values": "training/nemo.yaml", "config": "src/frameworks/nemo.yaml"},
            "trainer.max_steps=25",
            "nemo-experiments/{id}",
            "nemo-10-launcher.sh",
        ),
        (SHARED_MAXTEXT | {"chart": "src/helm-charts/maxtext-training"}, "steps=25 #", "maxtext/{id}", None),
        (
            SHARED_MAXTEXT | {"chart": "src/helm-charts/nemo-training", "config": "src/frameworks/nemo.yaml"},
            "trainer.max_steps=25",
            "nemo-experiments/{id}",
            None,
        ),
        ({"chart": "training/recipe"}, "trainer.max_steps=25", "{name}", "recipe/launcher.sh"),
    ],
    ids=["shared JobSet", "shared Job", "MaxText's own", "NeMo's own", "a recipe's own"],
)
def test_each_generation_is_filled_in(project, upstream, chart_keys, command, output, launcher):
    recipe(project, chart_keys, gpus=16, training={"steps": 25}, campaigns="nightly")
    plan = project.plan()
    files, workload, pod = rendered(plan)
    [container], name = pod["containers"], plan["name"]
    env = {each["name"]: each["value"] for each in container["env"]}
    assert (plan["gpus"], plan["nodes"], container["image"], plan["warnings"]) == (16, 2, "busybox:local", [])
    assert container["command"][2].strip().endswith(command)
    assert workload["metadata"]["labels"] == {"kueue.x-k8s.io/queue-name": "a3", "benchwatch/run": name}
    assert (workload["metadata"]["namespace"], env["API"]) == ("perf", "kubernetes.default.svc")
    assert env["MASTER_ADDR"] == f"{name}-0.{name}.perf.svc.cluster.local"
    assert outputs_of(workload, name) == [f"gs://results/{output.format(id=env['JOB_IDENTIFIER'], name=name)}"]
    assert files["config"]
    assert not launcher or files["launcher"].splitlines()[0].endswith(launcher)
    assert plan["resolved"]["launch"]["helm"]["source"]["ref"] == upstream


def test_the_lists_of_the_values_keep_their_other_entries(project, upstream):
    recipe(
        project, {"chart": "src/helm-charts/job", "values": "training/nemo.yaml", "config": "src/frameworks/nemo.yaml"}
    )
    buckets = [each["csi"]["volumeAttributes"]["bucketName"] for each in rendered(project.plan())[2]["volumes"][1:]]
    assert buckets == ["results", "tokenizers"]
    recipe(project, {"chart": "training/recipe"}, gpus=32)
    plan = project.plan()
    assert {"name": "GLOO_SOCKET_IFNAME", "value": "eth0"} in rendered(plan)[2]["containers"][0]["env"]
    assert "written for 16 GPUs" in plan["warnings"][0]


def test_a_commit_starts_a_new_series_only_if_it_changes_what_runs(project, upstream):
    recipe(project, SHARED_MAXTEXT)
    first = project.plan()["fingerprint"]
    project.write("upstream/README.md", "A change that no run reads")
    commit(project.folder / "upstream")
    assert project.plan()["fingerprint"] == first
    project.write("upstream/src/frameworks/maxtext.yaml", MAXTEXT + "attention: dot_product\n")
    commit(project.folder / "upstream")
    assert project.plan()["fingerprint"] != first
    assert project.plan("--set", f"launch.helm.source.ref={upstream}")["fingerprint"] == first
    recipe(project, SHARED_MAXTEXT | {"source": SOURCE | {"ref": upstream}, "arguments": "attention=flash"})
    assert project.plan()["fingerprint"] != first


@pytest.mark.parametrize(
    ("chart_keys", "keys", "message"),
    [
        ({"source": SOURCE | {"ref": "mian"}}, {}, "mian of"),
        ({"source": SOURCE | {"ref": "abc1234"}}, {}, "written in full"),
        ({"source": SOURCE | {"ref": "--upload-pack=x"}}, {}, "source.ref"),
        ({"config": "src/frameworks/none.yaml"}, {}, "has no src/frameworks/none.yaml at commit"),
        ({"config": "src/../../../etc/passwd"}, {}, "has no src/../"),
        ({"arguments": "name=$(reboot)"}, {}, "the chart's shell would read"),
        ({"arguments": "steps=10"}, {"training": {"steps": 20}}, "training.steps is 20, but"),
        ({"arguments": "a=b", "chart": "src/helm-charts/maxtext-training"}, {}, "only prints them"),
        ({"bucket": None}, {}, "bucket is required"),
        (
            {},
            {"training": {"global_batch_size": 64}},
            "global_batch_size is 64, but the config and its arguments say 16",
        ),
        ({}, {"gpus": 12}, "workload.gpus is 12, but the chart asks for 8"),
        ({"set": {"workload.gpus": 20}}, {}, "workload.gpus is 20, but the chart asks for 16"),
    ],
)
def test_what_cannot_be_right_is_refused(project, upstream, chart_keys, keys, message):
    recipe(project, SHARED_MAXTEXT | chart_keys, **keys)
    assert message in project.refusal()


def test_gpus_must_fill_the_sites_nodes(project):
    project.cluster("local", gpus_per_node=4)
    project.recipe(gpus=6)
    assert "6 GPUs do not fill whole nodes of 4: use 4 or 8" in project.refusal()
    project.recipe(gpus=3)
    assert project.cli("check").status == 0


@pytest.fixture
def repository(project, upstream):
    """The site file is at its root, so its `recipes` are the site's folder too."""
    profiled = MAXTEXT + "profiler: xplane\nskip_first_n_steps_for_profiler: 3\nopt_type: sgd\n"
    project.write("recipes/a4/a4_llama3.1-8b_16gpus_fp8_maxtext.yaml", MAXTEXT + 'profiler: ""\n')
    project.write("recipes/a4/a4_llama3.1-8b_32gpus_bf16_maxtext_pgle.yaml", "\ufeff" + profiled.replace("\n", "\r\n"))
    project.write("recipes/a4/a4_mixtral-8x7b_8gpus_bf16_nemo.yaml", NEMO)
    for stem in ("a4_maxtext", "a4_nemo", "a4_llama3.1-8b_32gpus_bf16_maxtext_pgle"):
        project.write(f"values/{stem}_values.yaml", f"{PLAIN_VALUES}  envs: [{{name: FROM, value: {stem}}}]\n")
    entry = {"path": ".", "cluster": "lab", "chart": "upstream/src/helm-charts/job", "bucket": "results"}
    project.site(recipe_repositories=entry | {"image": "registry.example.com/{{ framework }}:{{ ds }}"})
    return project.settings["recipe_repositories"]


@pytest.mark.parametrize(
    ("name", "values", "training"),
    [
        ("a4_llama3.1-8b_16gpus_fp8_maxtext", "a4_maxtext", [15, 32, 8192, "adamw"]),
        (
            "a4_llama3.1-8b_32gpus_bf16_maxtext_pgle",
            "a4_llama3.1-8b_32gpus_bf16_maxtext_pgle",
            [15, 64, 8192, "sgd", "3:9"],
        ),
        ("a4_mixtral-8x7b_8gpus_bf16_nemo", "a4_nemo", [30, 128, 4096, "distributed_fused_adam", "17:19"]),
    ],
)
def test_a_repository_of_configs_needs_only_a_site_entry(project, repository, name, values, training):
    plan = project.plan("--date", "2026-03-01", "--artifacts", "gs://elsewhere/x", recipe=name)
    _, model, gpus, precision, framework, *_ = name.split("_")
    resolved, [container] = plan["resolved"], rendered(plan)[2]["containers"]
    assert (resolved["model"], f"{plan['gpus']}gpus", resolved["precision"]) == (model, gpus, precision)
    assert (container["image"], resolved["campaigns"]) == (f"registry.example.com/{framework}:2026-03-01", ["nightly"])
    assert (list(resolved["training"].values()), container["env"][-1]["value"]) == (training, values)
    assert project.plan(recipe=project.folder / f"recipes/a4/{name}.yaml")["recipe"] == name


def test_a_stray_file_in_a_repository_fails_alone_or_is_left_out(project, repository):
    project.write("recipes/a4/notes.yaml", "a: b")
    project.write("recipes/a3/a3_m_8gpus_fp8_nemo.yaml", NEMO)
    project.write("recipes/a4/a4_m_8gpus_fp8_maxtext.yaml", "per_device_batch_size: two")
    errors = [each["error"] for each in project.cli("check", "--json").json]
    assert ("has no values" in errors[0], errors[1:3], "'two'" in errors[3]) == (True, [None, None], True)
    assert "is not named like" in errors[-1]
    project.site(recipe_repositories=repository | {"only": "a4_llama*", "defaults": {"timeout": "20m"}})
    assert [each["timeout_s"] for each in project.cli("plan", "*", "--json").json] == [1200, 1200]


def test_a_run_in_another_namespace_has_its_files_found_and_its_profile_copied(project, lab, bucket):
    """The lab's pods cannot reach the emulator, so the test writes for them."""
    sha = write_public_charts(project)
    project.site(artifacts=bucket, profiles=f"{bucket}/viewer")
    recipe(project, SHARED_MAXTEXT | {"bucket": None}, gpus=16)
    run, access = project.planned()
    project.write("upstream/src/frameworks/maxtext.yaml", "pushed: after the plan")
    commit(project.folder / "upstream")
    with jobset_controller(lab):
        open_run(run)
        asyncio.run(launch(run, access))
        [jobset] = lab.get("jobsets")
        own = open_store(f"gs://benchmarks/maxtext-experiments/{jobset['metadata']['name']}")
        own.write("metrics.txt", b'{"perf/step_time_seconds": 0.25}\n' * 15)
        own.write("tensorboard/plugins/profile/today/host.xplane.pb", b"\0" * (33 * 2**20))
        open_store(f"{own.url}x").write("metrics.txt", b'{"perf/step_time_seconds": 9}\n' * 99)
        for step in (wait, collect, release):
            asyncio.run(step(run, access))
    parse(run)
    [row] = record(run)
    assert (row.status, row.metrics.get("tokens_per_s"), row.source_commit) == ("ok", 32 * 8192 / 0.25, sha), row.reason
    assert row.profile_url == f"{bucket}/viewer/{run.run_id}/plugins/profile/today/host.xplane.pb"
    assert [entry.size for entry in open_store(f"{bucket}/viewer").entries()] == [33 * 2**20]
    assert RunState(run).read(Launched).outputs == [own.url]
    assert json.loads(row.recipe_json)["framework"] == "maxtext"
    assert lab.leftovers() + lab.get("jobsets") == []
