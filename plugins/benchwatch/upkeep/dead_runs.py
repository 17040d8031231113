"""Tells a dead run from a slow one, and takes a dead one through the steps that it had left."""

import asyncio
import datetime as dt
from collections.abc import Callable
from contextlib import suppress

from benchwatch.clusters.access import Access
from benchwatch.model.clock import now
from benchwatch.model.errors import BenchwatchError
from benchwatch.model.row import Row
from benchwatch.model.run import Run
from benchwatch.model.run_state import Command, Launched, Opened, Released, Status, Sweep
from benchwatch.runs.heartbeat import has_died
from benchwatch.runs.run_state import RunState
from benchwatch.steps.collect import collect
from benchwatch.steps.judge import judge
from benchwatch.steps.load import follow_load
from benchwatch.steps.parse import parse
from benchwatch.steps.record import record
from benchwatch.steps.release import release
from benchwatch.steps.wait import deadline_of, wait

HasEnded = Callable[[str, str], bool]
"""Whether that DAG's run is over."""
PAST_ITS_DEADLINE = "it is past its deadline"
_RECORDED_WITHIN = dt.timedelta(hours=1)
_LAUNCHED_WITHIN = dt.timedelta(days=30)
_LAST_POINTS_WITHIN_S = 10


def why_dead(run: Run, opened_at: dt.datetime, has_ended: HasEnded) -> str | None:
    run_state, request = RunState(run), run.request
    if (command := run_state.read(Command)) and has_died(command):
        return "the command that ran it has died"
    if request.airflow_dag_id and request.airflow_run_id and has_ended(request.airflow_dag_id, request.airflow_run_id):
        return "its DAG run has ended"
    if released := run_state.read(Released):
        return "it was released, but never recorded" if now() > released.at + _RECORDED_WITHIN else None
    launched, opened = run_state.read(Launched), run_state.read(Opened)
    if launched and (opened is None or opened.attempt == launched.attempt):
        return PAST_ITS_DEADLINE if now() > deadline_of(run, launched, run_state.read(Status)) else None
    return "it was never launched" if now() > opened_at + _LAUNCHED_WITHIN else None


async def finish(run: Run, access: Access, why: str) -> list[Row]:
    """What it had measured is kept. There are no rows if it turns out to be alive, or was cleared meanwhile."""
    run_state = RunState(run)
    opened = run_state.read(Opened)
    if not run_state.read(Released):
        if not await _last_look(run, access, why):
            return []
        with suppress(BenchwatchError):  # The row says so.
            await collect(run, access)
        if run_state.read(Opened) != opened:
            return []
        await release(run, access)
    with suppress(BenchwatchError):
        parse(run)
    record(run)
    return judge([run]).rows


async def _last_look(run: Run, access: Access, why: str) -> bool:
    run_state, status = RunState(run), None
    with suppress(BenchwatchError):
        status = await wait(run, access, once=True)
    if why == PAST_ITS_DEADLINE and status and not status.is_over:
        return False  # Its queue has started it anew, and its clock with it.
    step = "load" if run.has_server and status and status.state == "succeeded" else "wait"
    if step == "load" and run_state.read(Sweep):
        with suppress(BenchwatchError, TimeoutError):
            async with asyncio.timeout(_LAST_POINTS_WITHIN_S):
                await follow_load(run, access)
    if step not in run_state.failures():
        run_state.note_failure(step, f"the janitor ended it, since {why}")
    return True
