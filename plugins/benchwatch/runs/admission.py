"""Admits a run to its cluster's GPU budget, and gives its share back afterwards."""

import asyncio
import datetime as dt
import logging
from collections.abc import Collection
from contextlib import aclosing, suppress

from benchwatch.clusters.access import Access
from benchwatch.fleet import budget, fleet_of
from benchwatch.fleet.queue import Position, QueueEntry
from benchwatch.launchers.base import out_of_queue_time
from benchwatch.model.clock import now
from benchwatch.model.errors import RunError, ServiceError
from benchwatch.model.names import digest
from benchwatch.model.run import Run
from benchwatch.model.run_state import Queued
from benchwatch.runs.run_state import RunState

log = logging.getLogger(__name__)


def _needs_admission(run: Run) -> bool:
    return bool(run.cluster.gpu_budget and run.recipe.most_gpus and run.recipe.launch)


def _entry_of(run: Run, queued: Queued) -> QueueEntry:
    return QueueEntry(
        name=run.name,
        attempt=queued.attempt,
        gpus=run.recipe.most_gpus,
        budget=run.cluster.gpu_budget or 0,
        since=queued.at,
        campaign=run.request.campaign,
        priority=run.recipe.priority,
        plan=digest(run.request.origin, 8),
        expires=queued.at,
    )


async def request_admission(run: Run, access: Access, attempt: str) -> bool:
    """Return whether the run may launch now. If it may not, it keeps a place in the queue."""
    if not _needs_admission(run):
        return True
    run_state = RunState(run)
    queued = run_state.read(Queued)
    if queued is None or queued.attempt != attempt:
        run_state.write(queued := Queued(attempt=attempt, at=now()))
    async with aclosing(fleet_of(run.cluster, access)) as fleet:
        return (await budget.ask(fleet, [_entry_of(run, queued)]))[run.name].is_admitted


async def wait_for_admission(run: Run, access: Access) -> None:
    """Wait until the run is admitted, or until it is too late to start it. Raise once its `queue_timeout` is over."""
    queued = await asyncio.to_thread(RunState(run).read, Queued)
    if queued is None:
        raise RunError("there is no admission to wait for: the run has not joined the GPU budget's queue")
    since, logged = queued.at, None
    async with aclosing(budget.positions_of(fleet_of(run.cluster, access), _entry_of(run, queued))) as positions:
        async for position in positions:
            if (isinstance(position, Position) and position.is_admitted) or (
                run.start_by and queued.at <= run.start_by < now()
            ):
                return
            # A campaign's own runs may fill the queue for days, so such a run gives up only if the queue stands still.
            if isinstance(position, Position) and position.moved_at and run.request.campaign:
                since = max(since, position.moved_at)
            if logged != (logged := _describe(position, run)):
                log.info("%s is queued: %s", run.name, logged)
            if now() > since + dt.timedelta(seconds=run.recipe.queue_timeout):
                raise RunError(f"{out_of_queue_time(run)} ({logged})")


def _describe(position: Position | ServiceError, run: Run) -> str:
    if isinstance(position, ServiceError):
        return f"the budget's queue cannot be read: {position}"
    holders = ", ".join(position.holders[:3]) + (", ..." if position.holders[3:] else "") or "no run"
    return (
        f"it needs {run.recipe.most_gpus} of the gpu_budget of {run.cluster.gpu_budget}; "
        f"{position.held} are held by {holders}, and {position.ahead} more wait before it"
    )


async def hand_share_to_workload(run: Run, access: Access, attempt: str) -> None:
    """Let the run's share of the budget last as long as its workload, which now exists."""
    if _needs_admission(run):
        async with aclosing(fleet_of(run.cluster, access)) as fleet:
            with suppress(ServiceError):  # The launch's lease then runs out instead.
                await budget.hand_over(fleet, run.name, attempt)


async def leave_queue(run: Run, access: Access, attempts: Collection[str]) -> None:
    """Give up the run's share of the budget, or its place in the queue. Call this only once the workload is gone."""
    if run.cluster.gpu_budget:
        async with aclosing(fleet_of(run.cluster, access)) as fleet:
            await budget.leave(fleet, run.name, attempts)
