"""Runs that share a budget, on this machine and on a real Kubernetes."""

import asyncio
import datetime as dt
import json
from collections import Counter
from contextlib import aclosing

import pytest

from benchwatch.fleet import budget, fleet_of, queue
from benchwatch.model.clock import now
from benchwatch.model.errors import RunError
from benchwatch.runs.admission import request_admission, wait_for_admission
from benchwatch.steps.launch import launch
from benchwatch.steps.open import open_run
from benchwatch.steps.record import record
from benchwatch.steps.release import release
from tests.support.project import eventually
from tests.support.witness import Witness


@pytest.fixture(params=["local", "lab"])
def recipe(request, project):
    """Writes a recipe of that many GPUs, for a cluster with a budget of 8."""
    if request.param == "lab":
        request.getfixturevalue("lab")
    project.cluster(request.param, gpu_budget=8)
    if request.param == "local":
        return project.recipe
    return lambda stem, gpus, **keys: project.helm_recipe(stem, values={"workload.gpus": gpus}, **keys)


def opened(project, name):
    run, access = project.planned(name)
    open_run(run)
    return run, access


def queue_of(run, access):
    async def read():
        async with aclosing(fleet_of(run.cluster, access)) as fleet:
            return (await fleet.read_queue())[0]

    return asyncio.run(read())


def test_commands_at_once_stay_within_the_budget_and_do_overlap(project, lab):
    project.cluster("lab", gpu_budget=8)
    for gpus in (4, 8):
        project.helm_recipe(f"g{gpus}", {"BEFORE": "sleep 4"}, {"workload.gpus": gpus}, timeout=45, queue_timeout="10m")
    with Witness(lab) as witness:
        processes = [project.start("run", name, "--json") for name in ("g8", "g4", "g4", "g8", "g4")]
        rows = [json.loads(process.communicate()[0])[0] for process in processes]
    assert [row["status"] for row in rows] == ["ok"] * 5
    assert (witness.most_gpus, max(row["queue_time_s"] for row in rows) > 8, lab.leftovers()) == (8, True, [])


def test_a_dead_runs_share_comes_back_once_its_workload_has_ended(project, recipe):
    recipe("dead", gpus=8, env={"BEFORE": "sleep 12"})
    recipe("next", gpus=1, queue_timeout=1)
    with project.start("run", "dead") as process:
        assert any("is running" in line for line in process.stderr)
        process.kill()
    run, access = opened(project, "next")
    assert asyncio.run(launch(run, access)) is False
    with pytest.raises(RunError, match=r"queue_timeout of 1s .*8 are held by dead-"):
        asyncio.run(wait_for_admission(run, access))
    assert eventually(lambda: asyncio.run(launch(run, access)))
    asyncio.run(release(run, access))
    assert queue_of(run, access) is None


def test_a_queue_entry_lapses_only_when_its_lease_has_run_out(project, recipe, monkeypatch):
    recipe("demo", gpus=8)
    (never_launches, access), (never_asks_again, _), (last, _) = (opened(project, "demo") for _ in range(3))
    assert [asyncio.run(request_admission(run, access, "a")) for run in (never_launches, never_asks_again, last)] == [
        1,
        0,
        0,
    ]
    monkeypatch.setattr(budget, "now", lambda: now() + queue.WAITING_LEASE)
    assert not asyncio.run(request_admission(last, access, "a"))
    monkeypatch.setattr(budget, "now", lambda: now() + queue.LAUNCH_LEASE)
    assert asyncio.run(request_admission(last, access, "a"))


def test_many_who_ask_at_once_lose_no_update_and_then_wait_with_one_poll(project, recipe, monkeypatch):
    recipe("demo", gpus=4)
    runs = [opened(project, "demo") for _ in range(8)]
    asked, real = Counter(), budget.ask

    async def counted(fleet, own):
        asked[len(own)] += 1
        return await real(fleet, own)

    async def together():
        admitted = await asyncio.gather(*(request_admission(*each, "a") for each in runs))
        monkeypatch.setattr(budget, "ask", counted)
        waits = asyncio.gather(
            *(wait_for_admission(*each) for each, is_in in zip(runs, admitted, strict=True) if not is_in)
        )
        while not asked[6] and not waits.done():  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        waits.cancel()
        await asyncio.wait([waits])
        return admitted

    assert sum(asyncio.run(together())) == 2
    assert (len(json.loads(queue_of(*runs[0]))["turns"]), asked[6]) == (8, 1)


def test_a_nightly_run_that_waits_past_its_time_is_not_run(project):
    project.cluster("local", gpu_budget=8)
    project.recipe(gpus=8)
    (holder, access), (late, _) = opened(project, "demo"), opened(project, "demo")
    late = late.with_(start_by=now() + dt.timedelta(seconds=3))
    asyncio.run(request_admission(holder, access, "a"))
    with pytest.raises(RunError, match="finish_by"):  # noqa: PT012
        while not asyncio.run(launch(late, access)):
            asyncio.run(wait_for_admission(late, access))
    assert record(late)[0].status == "not_run"


def test_ctrl_c_in_the_queue_gives_up_the_place(project):
    project.cluster("local", gpu_budget=8)
    project.recipe(gpus=8)
    holder, access = opened(project, "demo")
    asyncio.run(request_admission(holder, access, "a"))
    with project.start("run", "demo", "--json") as process:
        assert any("is queued" in line for line in process.stderr)
        process.terminate()
        [row] = json.loads(process.communicate()[0])
    assert ("SIGTERM" in row["reason"], len(json.loads(queue_of(holder, access))["turns"])) == (True, 1)
