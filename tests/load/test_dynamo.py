"""A DynamoGraphDeployment on the real API server, under a stand-in operator."""

import json

import pytest

from benchwatch.recipes.dynamo import parts_of
from tests.support import dynamo
from tests.support.lab import named_by
from tests.support.project import eventually
from tests.support.samples import sample_cases
from tests.support.serving import WORD_TOKENIZER, statuses


def is_empty(lab):
    """Kubernetes removes what a graph owned a moment after the graph."""
    return eventually(lambda: lab.leftovers() + lab.get(dynamo.GRAPHS) == [])


def test_successful_with_a_worker_missing_is_not_ready(project, serving, serving_lab):
    serving.aiperf("lab", image=named_by("AIPERF_IMAGE"))
    serving.manifests([dynamo.alpha()], model="org/new", load={"concurrency": 2, "tokenizer": WORD_TOKENIZER})
    with dynamo.operating(serving_lab, missing_workers=1) as operator, project.start("run", "demo", "--json") as run:
        eventually(lambda: [job for job in serving_lab.get("jobs") if job["status"].get("succeeded")])
        [note] = project.folder.glob("var/artifacts/*/*/notes/status.json")
        eventually(lambda: "has 1 of 2 replicas of VllmDecodeWorker ready" in note.read_text())
        assert [job["metadata"]["labels"]["benchwatch/role"] for job in serving_lab.get("jobs")] == [
            "deadline",
            "probe",
        ]
        operator.missing_workers = 0
        [row] = json.loads(run.communicate()[0])
    assert (row["status"], row["gpus"], row["decode_gpus"]) == ("ok", 6, 4), row["reason"]
    assert row["metrics"]["output_tokens_per_s_per_decode_gpu"] == row["metrics"]["output_tokens_per_s"] / 4
    assert row["metrics"]["ttft_p50_ms"] >= 200
    assert is_empty(serving_lab)


def test_a_worker_that_stays_missing_fails_the_run(serving, serving_lab):
    serving.manifests([dynamo.beta()], ready_timeout=8)
    with dynamo.operating(serving_lab, missing_workers=1):
        _, rows = serving.run()
    assert "not serving within 8s" in rows[0]["reason"]
    assert "has 0 of 1 replicas of w ready" in rows[0]["reason"]
    assert is_empty(serving_lab)


@pytest.mark.parametrize("file", [pytest.param(None, id="own"), *sample_cases("dynamo/*.yaml")])
def test_a_graph_deploys_unedited(serving, serving_lab, file):
    launch = {"launch": {"manifests": str(file)}} if file else {}
    serving.manifests([dynamo.beta()], model="org/new", image="runtime:2026-03-01", load={"concurrency": 1}, **launch)
    with dynamo.operating(serving_lab) as operator:
        _, rows = serving.run()
    assert statuses(rows) == ["ok"], rows[0]["reason"]
    parts = parts_of(operator.seen[0])
    assert {(part.container["image"], "runtimeVersionOverride" in part.spec) for part in parts} == {
        ("runtime:2026-03-01", True)
    }
    assert {part.command_line.option(("--model", "--model-path")) for part in parts if part.is_worker} == {"org/new"}
    assert is_empty(serving_lab)
