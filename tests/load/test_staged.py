"""Staged loads: real aiperf against real Deployments, under a stand-in autoscaler."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
import yaml

from benchwatch.model.scaling import STANDARD_LOAD, STANDARD_START
from benchwatch.model.serving import Load
from benchwatch.runs.rows import unmeasured_rows
from tests.support.controllers import repeating
from tests.support.lab import named_by
from tests.support.project import ROOT, column, eventually
from tests.support.registry import free_port
from tests.support.serving import SERVER, WORD_TOKENIZER, deployment_and_service, server_container

GROWN = {"prefill": 2, "decode": 1}
NO_LEVELS = {"concurrency": None, "requests": None, "tokenizer": WORD_TOKENIZER}


def workers(image, name="{{ name }}"):
    container = server_container(image, env={"REQUESTS_FILE": "/dev/shm/requests"})
    container |= {"resources": {"limits": {"nvidia.com/gpu": 1}}}
    things = []
    for role in ("prefill", "decode"):
        deployment, service = deployment_and_service(container, f"{name}-{role}")
        labels = {"app.kubernetes.io/component": role}
        deployment["spec"]["template"]["metadata"]["labels"] = deployment["spec"]["selector"]["matchLabels"] = labels
        service["spec"]["selector"] = labels
        things += [deployment, *[service] * (role == "prefill")]
    return json.loads(json.dumps(things))


@contextmanager
def autoscaler(lab, after_requests):
    """Adds a prefill worker once the first has had that many requests."""

    def look():
        for each in lab.get("deployments"):
            name = f"deployment/{each['metadata']['name']}"
            if name.endswith("prefill") and each["spec"]["replicas"] == each["status"].get("readyReplicas") == 1:
                count = ["exec", name, "--", "wc", "-l", "/dev/shm/requests"]
                said = subprocess.run([*lab.as_admin, *count], capture_output=True, text=True).stdout
                if said and int(said.split()[0]) > after_requests:
                    lab.kubectl("scale", name, "--replicas=2")

    with repeating(look, every_s=2):
        yield


def staged(serving, *phases, start=STANDARD_START):
    serving.aiperf("lab", image=named_by("AIPERF_IMAGE"))
    keys = {"image": named_by("PYTHON_IMAGE"), "scaling": {"replicas": start, "every": 1}}
    serving.manifests(workers("{{ image }}"), load={**NO_LEVELS, "phases": list(phases)}, **keys)


def test_it_passes_when_the_autoscaler_follows(serving, serving_lab):
    low = {"name": "low", "request_rate": 2, "duration": 3, "replicas": STANDARD_START}
    staged(serving, low, {"name": "high", "request_rate": 10, "duration": 15, "pause": 10, "replicas": GROWN})
    with autoscaler(serving_lab, after_requests=25):
        status, (low, high) = serving.run()
    assert (status, high["replicas"], low["replicas"]) == (0, "1 decode + 2 prefill", "1 decode + 1 prefill"), high[
        "reason"
    ]
    assert (high["flaps"], high["request_rate"], low["metrics"]["time_to_scale_s"]) == (0, 10, None)
    metrics, timeline = high["metrics"], json.loads(high["replica_timeline"])["stretches"]
    assert [each["ready"]["prefill"] for each in (timeline[0], timeline[-1])] == [1, 2]
    assert (metrics["time_to_scale_s"] > 0, metrics["scaling_ttft_p50_ms"] >= 200, 2 < metrics["gpus_mean"] < 3) == (
        True,
    ) * 3
    assert metrics["output_tokens_per_s_per_gpu"] == metrics["output_tokens_per_s"] / metrics["gpus_mean"]
    assert serving_lab.leftovers() == []


def test_it_fails_with_the_timeline_when_nothing_scales(serving, serving_lab):
    staged(serving, {"name": "high", "request_rate": 10, "duration": 3, "pause": 1, "replicas": GROWN})
    status, [row] = serving.run()
    assert (status, row["status"], row["replicas_met"], serving_lab.leftovers()) == (1, "failed", False, [])
    assert row["reason"] == (
        "after this phase it should have 2 prefill + 1 decode, but had 1 prefill + 1 decode. "
        "Timeline: 1 decode + 1 prefill at 0s"
    )


@pytest.fixture
def scale_test(project, serving_lab):
    """Replicas on the cluster, and an endpoint on this machine, as with a port that is forwarded."""
    for thing in workers(named_by("PYTHON_IMAGE"), "theirs"):
        serving_lab.apply(json.loads(json.dumps(thing).replace("{% raw %}", "").replace("{% endraw %}", "")))
    serving_lab.kubectl("wait", "deployments", "--all", "--for=condition=Available", "--timeout=120s")
    port, out = free_port(), project.folder / "out"
    flags = [f"--url=http://127.0.0.1:{port}", "--model=fixed", "--isl=32", "--osl=4", f"--out={out}", "--pause=0"]
    flags += [f"--namespace={serving_lab.name}", f"--tokenizer={WORD_TOKENIZER}"]
    with subprocess.Popen([sys.executable, SERVER, "127.0.0.1", str(port)], stdout=subprocess.DEVNULL) as server:
        yield lambda *more: (project.cli("scale-test", *flags, *more), json.loads((out / "summary.json").read_text()))
        server.kill()
    assert eventually(lambda: not project.processes())


def test_the_command_saves_a_summary_and_sends_no_load_that_cannot_pass(scale_test, serving_lab):
    flags = [f"--program={named_by('AIPERF')}", "--phase=only:5:2s:Prefill=1, decode=1"]
    outcome, summary = scale_test(*flags)
    assert (outcome.status, summary["passed"], "no ready pod" in outcome.err) == (1, False, True)
    flags.append("--selector=app.kubernetes.io/component")
    outcome, summary = scale_test(*flags, "--start=prefill=2")
    assert "at the start it should have 2 prefill, but had 1 prefill + 1 decode" in outcome.err
    assert column(summary["phases"], "status", "requests") == [("failed", None)]
    outcome, summary = scale_test(*flags)
    assert (outcome.status, column(summary["phases"], "phase", "replicas_met")) == (0, [("only", True)]), outcome.err
    assert (summary["timeline"][0]["ready"], len(serving_lab.get("pods"))) == (STANDARD_START, 2)


def test_genai_perf_is_given_each_phase_as_a_count(serving, project):
    """A stand-in, which writes where genai-perf does, unless BENCHWATCH_TEST_GENAI_PERF names the real one."""
    script = """if True:
        import json, pathlib, sys
        options = dict(word[2:].partition("=")[::2] for word in sys.argv if word.startswith("--"))
        (folder := pathlib.Path(options["artifact-dir"], "fixed-openai-chat-request_rate")).mkdir()
        config = {"perf_analyzer": {"stimulus": {}}, "header": options["header"]}
        counts = {"request_count": {"avg": int(options["request-count"])}, "output_token_throughput": {"avg": 1}}
        (folder / "profile_export_genai_perf.json").write_text(json.dumps({**counts, "input_config": config}))
    """
    project.cluster(
        "local", genai_perf={"command": os.environ.get("BENCHWATCH_TEST_GENAI_PERF") or [sys.executable, "-c", script]}
    )
    phases = [{"name": name, "request_rate": rate, "duration": 2} for name, rate in (("a", 2.5), ("b", 10))]
    load = {**NO_LEVELS, "generator": "genai-perf", "phases": phases}
    serving.local(env={"API_KEY": "very-private"}, load=load, api_key={"env": "SERVER_PASS"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SERVER_PASS", "very-private")
        _, rows = serving.run()
    assert column(rows, "status", "load_generator") == [("ok", "genai-perf")] * 2, rows[0]["reason"]
    assert (5 <= rows[0]["requests"] < 20 <= rows[1]["requests"], rows[0]["metrics"]["error_rate"]) == (True, None)
    assert b"very-private" not in project.stored_bytes()


def test_the_shipped_recipe_is_the_standard_test():
    recipe = yaml.safe_load((ROOT / "include/recipes/examples/scale-test.yaml").read_text())
    assert (Load(**recipe["load"]), recipe["scaling"]["replicas"]) == (Load(**STANDARD_LOAD), STANDARD_START)


def test_a_phase_starts_a_new_series_with_those_before_it_but_not_with_its_name(serving, project):
    def prints(first, last):
        serving.local(load={**NO_LEVELS, "phases": [{"name": "a", "request_rate": 1, "duration": 9} | first, last]})
        run, _ = project.planned()
        return [row.fingerprint for row in unmeasured_rows(run, "ok", None)]

    last = {"name": "b", "request_rate": 2, "duration": 9}
    usual = prints({}, last)
    assert prints({"name": "c"}, last) == usual
    assert prints({}, last | {"duration": 5})[0] == usual[0]
    assert prints({"pause": 5}, last)[1] != usual[1]


PHASE = {"name": "a", "request_rate": 1, "duration": "2m"}


@pytest.mark.parametrize(
    ("load", "keys", "said"),
    [
        ({"phases": [PHASE], "concurrency": 2}, {}, "`concurrency` does not go with `phases`"),
        ({"phases": [PHASE, PHASE]}, {}, "listed twice"),
        ({"phases": [PHASE | {"name": "../a"}]}, {}, "phases.0.name"),
        ({"phases": [PHASE | {"replicas": GROWN}]}, {}, "`scaling.replicas`"),
        ({"phases": PHASE, "pause": "3m"}, {}, "take 300s: raise `timeout`"),
        ({"concurrency": 1}, {"scaling": {"replicas": GROWN}}, "goes with `load.phases`"),
    ],
)
def test_a_staged_load_that_cannot_be_right_is_refused(serving, project, load, keys, said):
    serving.local(load=NO_LEVELS | load, **keys)
    assert said in project.refusal()
