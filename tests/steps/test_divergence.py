"""A trainer whose loss diverges is stopped while it runs, on each kind of cluster."""

import asyncio
import json

import pytest

from benchwatch.artifacts import open_store
from benchwatch.artifacts.logs import RunLogs
from benchwatch.clusters.slurm.login import Login
from benchwatch.clusters.slurm.output import Position
from benchwatch.clusters.slurm.queue import Member, looks_at
from benchwatch.report.views.run import run_view
from benchwatch.results import open_results


def printing(loss, then="sleep 600", only_if="true"):
    """The environment of a trainer that logs a loss of 7, then twelve times `loss`, and then does not end."""
    steps = f'n=0; for loss in 7 {f"{loss} " * 12}; do echo "completed step: $n, seconds: 1.0, loss: $loss"; n=$((n+1))'
    return {"BEFORE": f"if {only_if}; then {steps}; done; fi; {then}"}


def assert_it_was_stopped(row, said="stayed above 21 from step 1 on, and is 500 at step 10, so the run was stopped"):
    assert (row["status"], row["released"], row["evicted"]) == ("invalid", True, False), row["reason"]
    assert said in row["reason"]
    assert (json.loads(row["loss_curve"])[0], row["metrics"]["step_time_s"]) == ([0, 7], None)
    logs = RunLogs(open_store(row["artifacts_url"]))
    assert any("completed step: 1," in line for name in logs.finished() for line in logs.tail(name))


def test_a_local_run_is_stopped_and_its_page_shows_the_curve(project):
    project.recipe(env=printing(500), timeout="2m", campaigns="nightly", training={"steps": 13})
    outcome = project.cli("nightly", "--json")
    [row] = outcome.json
    assert_it_was_stopped(row)
    assert (outcome.status, project.processes()) == (1, [])
    view = run_view(open_results(project.planned()[0].results).read(), None)
    assert [list(chart.data[0]["y"]) for chart in view.charts if chart.title == "loss"] == [[7] + [500] * 12]


def test_a_nan_stops_a_run(project):
    project.recipe(env=printing("nan"), timeout="2m")
    assert_it_was_stopped(project.run()[1], "the loss is nan at step 1, so the run was stopped")


def test_a_recipe_without_loss_checks_runs_to_its_end(project):
    project.recipe(env=printing("nan", then="sleep 1; exit"), training={"steps": 13, "check_loss": False})
    status, row = project.run()
    assert (status, row["status"]) == (0, "ok"), row["reason"]


def test_a_run_on_kubernetes_is_stopped_by_its_last_ranks_log(project, lab):
    project.helm_recipe(env=printing(500, only_if="[ $NODE_RANK = 1 ]"), values={"workload.nodes": 2})
    assert_it_was_stopped(project.run()[1])
    assert lab.leftovers() == []


def test_a_run_on_slurm_is_stopped_with_its_retries(project, slurm):
    slurm.trainer(env=printing(500, only_if="[ $NODE_RANK = 2 ]"), gpus=12, launch={"slurm": {"retries": 1}})
    assert_it_was_stopped(project.run()[1])
    assert slurm.endings() == ["CANCELLED", "CANCELLED"]


@pytest.mark.parametrize("name", ["rank_0.out", "it's a\n$(name)"])
def test_slurms_poll_brings_what_follows_each_position(project, monkeypatch, name):
    project.write("bin/squeue", "#!/bin/sh\necho '7|RUNNING|100|160|a|None|/'\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(project.folder / "bin"), prepend=":")
    positions = [Position(str(project.write(name, b"old\nnew \xff\nprogress:\n")), 4), Position("/no/such/file")]

    async def first_look():
        looks = looks_at(Login(), [Member("7", str(project.folder))], 1, positions)
        [look] = await anext(looks)
        await looks.aclose()
        return look

    look = asyncio.run(first_look())
    assert (look.job.state, [look.output[each] for each in positions]) == ("RUNNING", [b"new \xff\nprogress:\n", b""])
