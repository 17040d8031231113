"""Deploying and sweeping on a real Kubernetes, in a namespace with the restricted Pod Security level."""

import asyncio
import json
from pathlib import Path

import pytest
import yaml

from benchwatch.model.errors import RunError
from benchwatch.runs.points import results_of
from benchwatch.steps.launch import launch
from benchwatch.steps.load import follow_load, start_load
from benchwatch.steps.open import open_run
from benchwatch.steps.wait import wait
from tests.support.lab import named_by
from tests.support.project import eventually
from tests.support.serving import IDLE_AIPERF, deployment_and_service, server_container, statuses


def test_two_runs_of_one_recipe_share_a_namespace(project, serving, serving_lab):
    serving.deployed(replicas=2, load={"env": {"BULK_BYTES": 1_000_000, "AT_4": "sleep 10"}})
    with project.start("run", "demo", "--json") as one, project.start("run", "demo", "--json") as other:

        def both_serve():
            slices = serving_lab.get("endpointslices")
            return len(slices) == 2 and all(len(each["endpoints"] or []) >= 2 for each in slices) and slices

        for each in eventually(both_serve):
            service = each["metadata"]["labels"]["kubernetes.io/service-name"]
            assert all(endpoint["targetRef"]["name"].startswith(service) for endpoint in each["endpoints"])
        runs = [json.loads(process.communicate()[0]) for process in (one, other)]
    for rows in runs:
        assert statuses(rows) == ["ok"] * 3, rows[0]["reason"]
        assert (rows[0]["node_names"], rows[0]["nodes"], rows[0]["warnings"]) == (["kubenode"], 2, [])
        assert [file.stat().st_size for file in Path(rows[0]["artifacts_url"]).glob("points/*/*.jsonl")] == [10**6] * 3
    assert serving_lab.leftovers() == []


def test_a_chart_with_an_api_key_from_a_secret_and_every_option_of_the_job(project, serving, serving_lab, tmp_path):
    serving_lab.claim("cache", tmp_path / "cache")
    serving_lab.kubectl("create", "secret", "generic", "keys", "--from-literal=api=very-private", "--from-literal=hf=h")
    serving.aiperf(
        "lab",
        image=named_by("PYTHON_IMAGE"),
        command=IDLE_AIPERF,
        huggingface_secret={"name": "keys", "key": "hf"},
        model_cache_claim="cache",
        pull_secret="registry",
        resources={"requests": {"cpu": "50m"}},
        node_selector={"kubernetes.io/os": "linux"},
        tolerations=[{"operator": "Exists"}],
        wide_port_range=True,
    )
    container = server_container("{{ .Values.image }}", env={"API_KEY": "very-private"})
    chart = yaml.safe_dump_all(deployment_and_service(container, "{{ .Release.Name }}"), width=10**6)
    project.write("chart/Chart.yaml", {"apiVersion": "v2", "name": "server", "version": "1.0.0"})
    project.write(
        "chart/templates/all.yaml", chart.replace("{% raw %}", "").replace("{% endraw %}", "").replace("}}))", "} }))")
    )
    check = '[ "$HF_TOKEN $(cut -f1 /proc/sys/net/ipv4/ip_local_port_range)" = "h 1024" ] && [ -d "$HF_HOME" ]'
    serving.recipe(
        cluster="lab",
        image=named_by("PYTHON_IMAGE"),
        launch={"helm": {"chart": "../chart", "set": {"image": "{{ image }}"}}},
        endpoint="http://{{ name }}:8000",
        api_key={"secret": {"name": "keys", "key": "api"}},
        load={"concurrency": 1, "env": {"AT_1": check}},
    )
    status, rows = serving.run()
    assert (status, serving_lab.leftovers()) == (0, ["Secret/keys"]), rows[0]["reason"]
    assert b"very-private" not in project.stored_bytes()


def test_an_endpoint_that_is_already_up_is_left_up(serving, serving_lab):
    container = server_container(named_by("PYTHON_IMAGE"))
    container["command"][2] = container["command"][2].removeprefix("{% raw %}").removesuffix("{% endraw %}")
    for thing in deployment_and_service(container, "theirs"):
        serving_lab.apply(thing)
    serving.recipe(cluster="lab", endpoint="http://theirs:8000", gpus=8)
    status, rows = serving.run()
    assert (status, rows[0]["metrics"]["output_tokens_per_s_per_gpu"]) == (0, 12.5)

    serving.manifests(deployment_and_service(server_container("{{ image }}"), "theirs"))
    assert "exists already, and is not this run's" in serving.run()[1][0]["reason"]
    assert [name.split("-")[0] for name in serving_lab.leftovers()] == [
        "Deployment/theirs",
        "Pod/theirs",
        "Service/theirs",
    ]


@pytest.mark.parametrize(
    ("container", "pod", "reasons"),
    [
        ({"command": ["sh", "-c", "echo CUDA out of memory; exit 1"]}, {}, ["keeps crashing", "CUDA out of memory"]),
        ({"command": ["true"]}, {}, ["status 0, and keeps crashing"]),
        ({}, {"securityContext": {}}, ["cannot create its pods", "PodSecurity"]),
    ],
    ids=["crash loop", "exits 0", "refused by admission"],
)
def test_a_server_that_cannot_start_ends_the_wait(serving, serving_lab, container, pod, reasons):
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "{{ name }}"},
        "stringData": {"a": "very-private"},
    }
    things = deployment_and_service(server_container("{{ image }}") | container, **pod)
    serving.manifests([secret, *things], image=named_by("PYTHON_IMAGE"))
    _, rows = serving.run()
    assert (statuses(rows), serving_lab.leftovers()) == (["failed"] * 3, [])
    assert all(reason in rows[0]["reason"] for reason in reasons), rows[0]["reason"]
    assert b"very-private" not in serving.project.stored_bytes()


def upset_at_the_second_point(project, upset):
    with project.start("run", "demo", "--json") as process:
        eventually(lambda: list(project.folder.glob("var/artifacts/*/*/points/*/result.json")))
        upset()
        return json.loads(process.communicate()[0])


def test_a_replica_that_is_lost_under_load_gives_no_figure(project, serving, serving_lab):
    serving.deployed(replicas=2, load={"env": {"AT_2": "sleep 600", "BULK_BYTES": 10}})

    def delete_one():
        serving_lab.kubectl("delete", serving_lab.kubectl("get", "pods", "-lapp=server", "-oname").split()[0])

    rows = upset_at_the_second_point(project, delete_one)
    assert (statuses(rows), "died under load" in rows[1]["reason"]) == (["ok", "failed", "not_run"], True)
    assert len(list(Path(rows[0]["artifacts_url"]).glob("points/*/*.jsonl"))) == 2
    assert serving_lab.leftovers() == []


def test_a_load_job_that_is_lost_is_replaced_for_what_is_missing(project, serving, serving_lab):
    serving.deployed(load={"env": {"AT_2": "case $(cat /etc/hostname) in *load0*) sleep 600; esac"}})
    rows = upset_at_the_second_point(project, lambda: serving_lab.kubectl("delete", "pods", "-lbenchwatch/role=load0"))
    assert (statuses(rows), serving_lab.leftovers()) == (["ok"] * 3, [])


def ready_server(project):
    run, access = project.planned()
    open_run(run)
    asyncio.run(launch(run, access))
    assert asyncio.run(wait(run, access)).state == "succeeded"
    return run, access


def test_a_replica_that_is_lost_while_nobody_watches_gives_no_figure(project, serving, serving_lab):
    serving.deployed(replicas=2)
    run, access = ready_server(project)
    serving_lab.kubectl("delete", serving_lab.kubectl("get", "pods", "-lapp=server", "-oname").split()[0])
    asyncio.run(start_load(run, access))
    serving_lab.kubectl("wait", f"job/{run.name}-load0", "--for=condition=Complete", "--timeout=2m")
    with pytest.raises(RunError, match="lost its pod"):
        asyncio.run(follow_load(run, access))
    assert (results_of(run), serving_lab.get("deployments")) == ({}, [])


def test_a_load_job_that_gets_no_node_does_not_keep_the_server_up(project, serving, serving_lab, monkeypatch):
    monkeypatch.setattr("benchwatch.load.kubernetes._NODE_WITHIN_S", 3)
    serving.aiperf("lab", image=named_by("PYTHON_IMAGE"), resources={"requests": {"cpu": 9000}})
    serving.deployed()
    _, rows = serving.run()
    assert (statuses(rows), "Insufficient cpu" in rows[0]["reason"]) == (["failed", "not_run", "not_run"], True)
    assert serving_lab.leftovers() == []
