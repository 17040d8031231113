"""Any step can be repeated."""

import asyncio

import pytest

from benchwatch.model.errors import RunError, ServiceError
from benchwatch.model.run_state import Launched
from benchwatch.runs.run_state import RunState
from benchwatch.steps.cancel import cancel
from benchwatch.steps.collect import collect
from benchwatch.steps.judge import judge
from benchwatch.steps.launch import launch
from benchwatch.steps.open import open_run
from benchwatch.steps.parse import parse
from benchwatch.steps.record import record
from benchwatch.steps.release import release
from benchwatch.steps.wait import wait
from tests.support.project import eventually


@pytest.fixture(params=["local", "helm"])
def cluster(request, project):
    """Writes the recipe, and returns what names the workloads that exist."""
    if request.param == "local":
        return project.recipe, lambda: {each.pid for each in project.processes() if each.name() == "sleep"}
    lab = request.getfixturevalue("lab")
    return project.helm_recipe, lambda: {job["metadata"]["uid"] for job in lab.get("jobs")}


def start(run, access):
    open_run(run)
    asyncio.run(launch(run, access))


def finish(run, access):
    for step in (wait, collect, release):
        asyncio.run(step(run, access))
    parse(run)
    return record(run)[0]


def test_every_step_twice_gives_one_right_row(project, cluster):
    write, workloads = cluster
    write()
    run, access = project.planned()
    open_run(run)
    for step in (launch, wait, collect, release):
        for _ in range(2):
            asyncio.run(step(run, access))
    assert finish(run, access).metrics.get("step_time_s") == 0.5
    assert finish(run, access).metrics.get("step_time_s") == 0.5
    assert (len(project.rows()), workloads()) == (1, set())


def test_a_retry_adopts_the_workload_and_a_cleared_run_starts_afresh(project, cluster):
    write, workloads = cluster
    write(env={"BEFORE": "sleep 600"})
    run, access = project.planned()
    start(run, access)
    first, old = eventually(workloads), RunState(run).read(Launched)
    RunState(run).write(old.with_(complete=False, workloads=[]))  # As if the worker died before it could save that.
    asyncio.run(launch(run, access))
    assert workloads() == first

    start(run, access)
    second = eventually(workloads)
    assert len(second) == 1
    assert second != first
    asyncio.run(cancel(run, access, old, "wait"))
    assert (workloads(), RunState(run).failures()) == (second, {})

    asyncio.run(cancel(run, access, RunState(run).read(Launched), "wait"))
    assert (workloads(), project.rows()[0]["reason"]) == (set(), "its wait task was stopped in Airflow")


def test_a_new_attempt_is_not_measured_by_the_files_of_the_old(project):
    once = 'if [ -e ran ]; then STEPS=0; else touch ran; mkdir -p "$OUT"; exec > "$OUT/train.log"; fi'
    project.recipe(outputs="out/{{ name }}", env={"OUT": "out/{{ name }}", "BEFORE": once})
    run, access = project.planned()
    statuses = []
    for _ in range(2):
        start(run, access)
        statuses.append(finish(run, access).status)
    assert statuses == ["ok", "invalid"]


def test_opening_again_without_a_launch_keeps_the_result(project):
    """Clearing `parse` in Airflow also clears its setup."""
    project.recipe()
    run, access = project.planned()
    start(run, access)
    finish(run, access)
    open_run(run)
    assert finish(run, access).status == "ok"


def test_a_launch_whose_run_is_released_meanwhile_stops_its_own_workload(project, monkeypatch):
    from benchwatch.launchers.command import CommandLauncher

    project.recipe(env={"BEFORE": "sleep 600"})
    run, access = project.planned()
    real_start = CommandLauncher.start

    async def released_first(launcher, attempt):
        await release(run, access)
        return await real_start(launcher, attempt)

    monkeypatch.setattr(CommandLauncher, "start", released_first)
    with pytest.raises(RunError, match="released already"):
        start(run, access)
    assert project.processes() == []


def test_a_release_works_while_the_artifact_store_is_down(project, monkeypatch):
    def down(*_):
        raise ServiceError("the store is down")

    project.recipe(env={"BEFORE": "sleep 600"})
    run, access = project.planned()
    start(run, access)
    for method in ("read", "write", "delete", "entries"):
        monkeypatch.setattr(f"benchwatch.artifacts.folder.Folder.{method}", down)
    with pytest.raises(ServiceError, match="The workload is gone"):
        asyncio.run(release(run, access))
    assert project.processes() == []


def test_a_killed_supervisor_fails_the_run_and_its_workload_is_ended(project):
    project.recipe(env={"BEFORE": "sleep 600"})
    run, access = project.planned()
    start(run, access)
    eventually(lambda: any(each.name() == "sleep" for each in project.processes()))
    [supervisor] = [each for each in project.processes() if "supervisor.py" in " ".join(each.cmdline())]
    supervisor.kill()
    assert "supervisor is gone" in asyncio.run(wait(run, access)).reason
    assert project.processes() == []


def test_the_judge_records_a_run_without_a_row_and_reports_that_it_was_not_released(project):
    project.recipe(env={"BEFORE": "sleep 600"})
    run, access = project.planned()
    start(run, access)
    failures = judge([run]).failures
    assert [row["status"] for row in project.rows()] == ["failed"]
    assert "may still hold GPUs" in failures[1]
    asyncio.run(release(run, access))
    assert len(judge([run]).failures) == 1
