"""What the janitor removes, and what it must leave."""

import asyncio
import datetime as dt
import json
import shutil

import pytest

from benchwatch.clusters.kubernetes import removal
from benchwatch.model.clock import now
from benchwatch.model.run_state import Heartbeat, Launched
from benchwatch.runs.heartbeat import HEARTBEAT_TIMEOUT
from benchwatch.runs.points import missing_points
from benchwatch.runs.run_state import RelaunchedError, RunState
from benchwatch.steps.cancel import cancel
from benchwatch.steps.launch import launch
from benchwatch.steps.load import follow_load, start_load
from benchwatch.steps.open import open_run
from benchwatch.steps.release import release
from benchwatch.steps.wait import wait
from tests.support.project import CHART, eventually
from tests.support.serving import statuses

FOREVER = {"BEFORE": "echo working; sleep 600"}


def killed(project, recipe, at):
    with project.start("run", recipe) as process:
        assert any(at in line for line in process.stderr)
        process.kill()


def started(project, recipe="demo"):
    run, access = project.planned(recipe)
    open_run(run)
    asyncio.run(launch(run, access))
    return run, access


def swept(project, *options):
    outcome = project.cli("janitor", *options, "--json")
    assert outcome.status == 0, outcome.err
    return outcome.json


def later(monkeypatch, **span):
    for module in ("upkeep.janitor", "upkeep.dead_runs", "steps.wait"):
        monkeypatch.setattr(f"benchwatch.{module}.now", lambda: now() + dt.timedelta(**span))


def test_a_killed_commands_run_is_ended_and_recorded_and_a_live_one_is_left(project, lab):
    project.cluster("lab", gpu_budget=8)
    for name in ("dead", "alive"):
        project.helm_recipe(name, FOREVER, {"workload.gpus": 2})
    lab.kubectl("create", "configmap", "theirs")
    killed(project, "dead", "is running")
    with project.start("run", "alive") as process:
        lab.running_pods(2)
        before = lab.leftovers()
        [planned] = swept(project, "--dry-run")
        assert (planned["why"], lab.leftovers(), project.rows()) == ("the command that ran it has died", before, [])
        assert swept(project) == [planned]
        assert lab.leftovers() == [name for name in before if "dead-" not in name]
        [row] = project.rows()
        assert (row["recipe"], row["status"], row["released"], "janitor" in row["reason"]) == (
            "dead",
            "failed",
            True,
            True,
        )
        assert (swept(project), b"working" in project.stored_bytes()) == ([], True)
        process.terminate()
        process.communicate()
    assert lab.leftovers() == ["ConfigMap/theirs"]


def test_a_run_that_finished_after_its_command_died_keeps_its_result(project):
    project.recipe(env={"BEFORE": "sleep 2"})
    killed(project, "demo", "is running")
    eventually(lambda: not project.processes())
    assert "release and record it" in project.cli("janitor").out
    [row] = project.rows()
    assert (row["metrics"]["step_time_s"], row["verdict"], list(project.folder.glob("var/work/jobs/*"))) == (
        0.5,
        "no_baseline",
        [],
    )


def test_a_dead_sweep_keeps_its_points_and_loses_its_server(project, serving, serving_lab):
    serving.deployed(load={"env": {"AT_4": "sleep 600", "AT_2": "sleep 2"}})
    killed(project, "demo", "c1 is done")
    swept(project)
    assert (statuses(project.rows()), serving_lab.leftovers()) == (["ok", "ok", "failed"], [])


def test_a_command_on_another_machine_is_dead_once_it_falls_silent(project):
    project.recipe(env=FOREVER)
    run, _ = started(project)
    elsewhere = Heartbeat(machine="another", pid=1, started=0, seen_at=now())
    RunState(run).write(elsewhere)
    assert swept(project) == []
    RunState(run).write(elsewhere.with_(seen_at=now() - HEARTBEAT_TIMEOUT))
    assert (len(swept(project)), project.processes()) == (1, [])


def test_a_run_whose_owner_is_unknown_is_left_until_its_deadline(project, lab, monkeypatch):
    project.helm_recipe(env=FOREVER, timeout="1h")
    run, access = started(project)
    eventually(lambda: asyncio.run(wait(run, access, once=True)).started_at)
    later(monkeypatch, minutes=64)
    assert swept(project) == []
    later(monkeypatch, minutes=66)
    assert swept(project)[0]["why"] == "it is past its deadline"
    assert ("timeout of 1h" in project.rows()[0]["reason"], lab.leftovers()) == (True, [])


def test_a_release_stuck_in_pending_install_goes_by_its_labels_alone(project, lab, monkeypatch):
    """Its run's folder is gone, as if it were another site's."""
    chart = shutil.copytree(CHART, project.folder / "chart")
    container = "{name: c, image: 'busybox:local', command: [sleep, '600']}"
    pod = f"{{restartPolicy: Never, terminationGracePeriodSeconds: 1, containers: [{container}]}}"
    (chart / "templates/hook.yaml").write_text(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {name: hook, annotations: {helm.sh/hook: post-install}}\n"
        f"spec: {{template: {{spec: {pod}}}}}\n"
    )
    project.helm_recipe(env=FOREVER, helm={"chart": "../chart"})
    with project.start("run", "demo") as process:
        lab.running_pods(2)
        for each in [*project.children_of(process), process]:
            each.kill()
    shutil.rmtree(project.folder / "var/artifacts")
    assert swept(project) == []
    later(monkeypatch, minutes=10)
    [chore] = swept(project)
    assert ("(pending-install)" in chore["action"], lab.leftovers()) == (True, [])


def test_what_appears_after_its_run_was_released_is_removed_at_once(project, lab):
    project.helm_recipe(env=FOREVER)
    run, access = started(project)
    [job] = lab.get("jobs")
    asyncio.run(release(run, access))
    project.cli("janitor")
    marks = {key: job["metadata"][key] for key in ("labels", "annotations")}
    shutil.rmtree(project.folder / "var/artifacts/_open")
    lab.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "late", **marks}})
    unknown = {"name": "unknown", "labels": {"benchwatch/run": "other"}, "annotations": marks["annotations"]}
    lab.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": unknown})
    assert ([chore["why"] for chore in swept(project)], lab.leftovers()) == (["its run is over"], ["ConfigMap/unknown"])


def test_only_a_runs_own_old_files_are_removed_from_a_claim(project, lab, tmp_path, monkeypatch):
    lab.claim("out", tmp_path / "volume")
    (tmp_path / "volume/dataset").write_text("theirs")
    env = {"AFTER": "echo x > /artifacts/model.ckpt"}
    project.helm_recipe(env=env, values={"artifacts.claim": "out"}, outputs="pvc://out/{{ name }}")
    project.run()
    later(monkeypatch, days=6)
    assert (swept(project), len(list(tmp_path.glob("volume/*/model.ckpt")))) == ([], 1)
    later(monkeypatch, days=8)
    assert (len(swept(project)), [file.name for file in tmp_path.glob("volume/*")]) == (1, ["dataset"])
    swept(project)
    assert (swept(project), lab.leftovers()) == ([], [])


@pytest.mark.parametrize("writer", [["janitor"], ["run", "other"]])
def test_rows_that_could_not_be_written_are_written_later(project, writer):
    database = project.folder / "var/results.db"
    project.recipe(env={"AFTER": 'mv "$DB" "$DB.aside"; mkdir "$DB"', "DB": str(database)})
    project.recipe("other")
    outcome = project.cli("run", "demo")
    assert (outcome.status, "kept with the artifacts" in outcome.err, project.cli("janitor").status) == (1, True, 1)
    database.rmdir()
    assert project.cli(*writer).status == 0
    [row] = project.cli("results", "--recipe", "demo", "--json").json
    assert (row["metrics"]["step_time_s"], row["verdict"], swept(project)) == (0.5, "no_baseline", [])


def test_a_cluster_that_cannot_be_reached_does_not_stop_the_others(project):
    project.site(clusters={"far": {"kind": "kubernetes", "conn_id": "far"}, "local": {"kind": "local"}})
    project.recipe(env=FOREVER)
    killed(project, "demo", "is running")
    outcome = project.cli("janitor")
    assert (outcome.status, "only a `conn_id`" in outcome.err, project.processes()) == (1, True, [])
    assert swept(project, "--cluster", "local") == []
    assert "Did you mean 'local'" in project.refusal("janitor", "--cluster", "locl")


def test_a_server_ends_by_its_own_deadline_when_nobody_is_left(project, serving, serving_lab, monkeypatch):
    monkeypatch.setattr("benchwatch.steps.wait.DEADLINE_MARGIN_S", 1)
    serving.deployed(timeout=30, queue_timeout="4h")
    run, access = started(project)
    eventually(lambda: asyncio.run(wait(run, access, once=True)).started_at)
    assert len(serving_lab.get("deployments,services")) == 2
    eventually(lambda: not serving_lab.get("deployments,services") and not serving_lab.kubectl("get", "pods", "-lapp"))


@pytest.mark.parametrize("kind", ["local", "helm", "manifests"])
@pytest.mark.parametrize("old_try", ["release", "cancel"])
def test_an_old_try_whose_run_is_relaunched_leaves_the_new_one_alone(project, request, monkeypatch, kind, old_try):
    from benchwatch.launchers import launcher_for

    lab = None if kind == "local" else request.getfixturevalue("lab")
    if kind == "manifests":
        request.getfixturevalue("serving_lab")
        request.getfixturevalue("serving").deployed()
    else:
        (project.helm_recipe if lab else project.recipe)(env=FOREVER)
    run, access = started(project)
    old, launcher = RunState(run).read(Launched), type(launcher_for(run, access))
    real_stop = launcher.stop

    async def relaunched_first(self, attempts=()):
        monkeypatch.setattr(launcher, "stop", real_stop)
        open_run(run)
        await launch(run, access)
        await real_stop(self, attempts)

    monkeypatch.setattr(launcher, "stop", relaunched_first)
    asyncio.run(release(run, access) if old_try == "release" else cancel(run, access, old, "wait"))
    assert RunState(run).read(Launched).attempt != old.attempt
    assert asyncio.run(wait(run, access, once=True)).state != "failed"
    assert asyncio.run(launch(run, access))
    assert not lab or kind != "helm" or len(lab.get("secrets")) == 1


def test_a_wait_that_outlives_its_cleared_task_leaves_the_new_try_alone(project, serving):
    serving.local()
    run, access = started(project)
    old = RunState(run).read(Launched)
    open_run(run)
    asyncio.run(launch(run, access))
    assert asyncio.run(wait(run, access)).state == "succeeded"
    for stale in (wait, follow_load):
        with pytest.raises(RelaunchedError):
            asyncio.run(stale(run, access, only_for=old))
    assert asyncio.run(start_load(run, access))
    asyncio.run(follow_load(run, access))
    assert missing_points(run) == []


def test_a_pod_on_a_lost_node_does_not_keep_a_release_waiting(project, lab, monkeypatch):
    monkeypatch.setattr(removal, "STRANDED_FOR", dt.timedelta())
    project.helm_recipe(values={"pod.nodeName": "benchwatch-test-lost"})
    run, access = started(project)
    [pod] = eventually(lambda: lab.get("pods"))
    conditions = [{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]
    status = json.dumps({"status": {"phase": "Running", "conditions": conditions}})
    lab.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", "-p", status)
    monkeypatch.setattr(removal, "GONE_WITHIN_S", 20)  # Kubernetes gives up on a node that does not exist after 40 s.
    asyncio.run(release(run, access))
    assert lab.leftovers() == []
