"""A run's turn at its cluster's GPU budget."""

import asyncio
import datetime as dt
import logging
from collections.abc import Collection
from contextlib import aclosing, suppress

from benchwatch.clusters.access import Access
from benchwatch.fleet import budget, fleet_of
from benchwatch.fleet.queue import Place, Turn
from benchwatch.launchers.base import out_of_queue_time
from benchwatch.model.clock import now
from benchwatch.model.errors import RunError, ServiceError
from benchwatch.model.names import digest
from benchwatch.model.run import Run
from benchwatch.model.run_state import Queued
from benchwatch.runs.run_state import RunState

log = logging.getLogger(__name__)


def _takes_turns(run: Run) -> bool:
    return bool(run.cluster.gpu_budget and run.recipe.most_gpus and run.recipe.launch)


def _turn_of(run: Run, queued: Queued) -> Turn:
    return Turn(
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


async def take_turn(run: Run, access: Access, attempt: str) -> bool:
    """Whether it may launch now. If not, it has a place in the queue."""
    if not _takes_turns(run):
        return True
    run_state = RunState(run)
    queued = run_state.read(Queued)
    if queued is None or queued.attempt != attempt:
        run_state.write(queued := Queued(attempt=attempt, at=now()))
    async with aclosing(fleet_of(run.cluster, access)) as fleet:
        return (await budget.ask(fleet, [_turn_of(run, queued)]))[run.name].is_admitted


async def wait_for_turn(run: Run, access: Access) -> None:
    """Until a launch has something to do: start the workload, or give up for the night."""
    queued = await asyncio.to_thread(RunState(run).read, Queued)
    if queued is None:
        raise RunError("there is no turn to wait for: the run has not asked for one")
    since, said = queued.at, None
    async with aclosing(budget.places_of(fleet_of(run.cluster, access), _turn_of(run, queued))) as places:
        async for place in places:
            if (isinstance(place, Place) and place.is_admitted) or (run.start_by and queued.at <= run.start_by < now()):
                return
            # A campaign's own runs may fill the queue for days, so it gives up only when that stands still.
            if isinstance(place, Place) and place.moved_at and run.request.campaign:
                since = max(since, place.moved_at)
            if said != (said := _in_words(place, run)):
                log.info("%s is queued: %s", run.name, said)
            if now() > since + dt.timedelta(seconds=run.recipe.queue_timeout):
                raise RunError(f"{out_of_queue_time(run)} ({said})")


def _in_words(place: Place | ServiceError, run: Run) -> str:
    if isinstance(place, ServiceError):
        return f"the budget's queue cannot be read: {place}"
    holders = ", ".join(place.holders[:3]) + (", ..." if place.holders[3:] else "") or "no run"
    return (
        f"it needs {run.recipe.most_gpus} of the gpu_budget of {run.cluster.gpu_budget}; "
        f"{place.held} are held by {holders}, and {place.ahead} more wait before it"
    )


async def hand_turn_to_workload(run: Run, access: Access, attempt: str) -> None:
    if _takes_turns(run):
        async with aclosing(fleet_of(run.cluster, access)) as fleet:
            with suppress(ServiceError):  # The launch's lease then runs out instead.
                await budget.hand_over(fleet, run.name, attempt)


async def give_up_turn(run: Run, access: Access, attempts: Collection[str]) -> None:
    """Only once the workload is gone."""
    if run.cluster.gpu_budget:
        async with aclosing(fleet_of(run.cluster, access)) as fleet:
            await budget.leave(fleet, run.name, attempts)
