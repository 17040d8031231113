"""Waits for the workload's end, within its deadlines, and frees its GPUs the moment that it has failed."""

import asyncio
import datetime as dt
import logging
from collections.abc import Awaitable
from contextlib import aclosing

from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.launchers.base import Launcher, out_of_queue_time, out_of_time
from benchwatch.model.clock import now
from benchwatch.model.errors import BenchwatchError, RunError, explain
from benchwatch.model.fields import format_duration
from benchwatch.model.run import DEADLINE_MARGIN_S, Run
from benchwatch.model.run_state import Eviction, Launched, Status
from benchwatch.runs.run_state import RunState, scrubber_of

log = logging.getLogger(__name__)

# The other pods of a failed run hold their GPUs for as long as its logs are fetched.
_FETCH_BEFORE_HALT_S = 8


async def wait(run: Run, access: Access, *, once: bool = False, only_for: Launched | None = None) -> Status:
    """The final status or, with `once`, the present one. The store is used from threads: this shares a loop."""
    run_state = RunState(run, only_for)
    launcher = launcher_for(await asyncio.to_thread(run_state.description), access)
    launched = await asyncio.to_thread(run_state.read, Launched)
    await asyncio.to_thread(run_state.check_not_overtaken)
    if launched is None or not launched.complete:
        raise RunError("there is nothing to wait for: the run was not launched")
    status = await asyncio.to_thread(run_state.read, Status)
    if status and status.is_over:
        return status
    async with aclosing(launcher.observe(launched, save_logs=not once)) as observations:
        while True:
            earlier, status = status, _with_deadlines(await anext(observations), status, run, launched)
            if status.started_at and not (earlier and earlier.started_at):
                await _best_effort(launcher.end_by(deadline_of(run, launched, status)), "bring the deadline forward")
            if status.is_over:
                break
            if status != earlier:
                if earlier is None or _in_words(status) != _in_words(earlier):
                    log.info("%s is %s", run.name, _in_words(status))
                await _best_effort(asyncio.to_thread(run_state.write, status), "note the status")
            if once:
                return status
    return await _conclude(status, launched, launcher, run_state)


def _in_words(status: Status) -> str:
    admitted = ", admitted by its queue" if status.admission == "admitted" and not status.reason else ""
    return status.state + admitted + (f": {status.reason}" if status.reason else "")


def deadline_of(run: Run, launched: Launched, status: Status | None) -> dt.datetime:
    """By then it has ended, if anyone was waiting for it."""
    start = (status and status.started_at) or launched.at + dt.timedelta(seconds=run.recipe.queue_timeout)
    return start + dt.timedelta(seconds=run.recipe.timeout + DEADLINE_MARGIN_S)


def _following(earlier: Status, status: Status, run: Run) -> Status:
    """What a look at the cluster no longer shows."""
    status = status.with_(requeues=earlier.requeues, admitted_at=status.admitted_at or earlier.admitted_at)
    if not earlier.started_at or len(status.failed_tries) > len(earlier.failed_tries):
        return status
    if status.is_suspended or earlier.admitted_at not in (None, status.admitted_at):
        # When an eviction came that nobody saw is not known, and so neither is what it cost.
        hours = (now() - earlier.started_at).total_seconds() / 3600 if status.is_suspended else 0
        lost = Eviction(reason=status.eviction or "its queue suspended it", gpu_hours=hours * (run.recipe.gpus or 0))
        return status.with_(requeues=[*earlier.requeues, lost])
    # Pods that are gone by now still ran, and their time still counts.
    return status.with_(
        state="running" if status.state == "queued" else status.state,
        failed_tries=earlier.failed_tries,
        started_at=min(earlier.started_at, status.started_at or earlier.started_at),
        node_names=sorted({*earlier.node_names, *status.node_names}),
        image_digests=sorted({*earlier.image_digests, *status.image_digests}),
    )


def _with_deadlines(status: Status, earlier: Status | None, run: Run, launched: Launched) -> Status:
    status = _following(earlier, status, run) if earlier else status
    if status.state == "succeeded":
        return status.with_(eviction=None)
    if status.is_over:
        return status
    detail = f" ({status.reason})" if status.reason else ""
    limit, late = run.recipe.timeout + DEADLINE_MARGIN_S * status.keeps_its_own_time, out_of_time(run)
    if run.has_server and not status.keeps_its_own_time:
        limit, late = run.recipe.ready_within, f"it was not serving within {format_duration(run.recipe.ready_within)}"
    if status.started_at and now() > status.started_at + dt.timedelta(seconds=limit):
        return status.failed(late + detail)
    queued_at = (status.failed_tries[-1].ended_at if status.failed_tries else None) or launched.at
    if not status.started_at and now() > queued_at + dt.timedelta(seconds=run.recipe.queue_timeout):
        eviction = status.requeues[-1].reason if status.requeues else None
        return status.failed(out_of_queue_time(run) + detail).with_(eviction=eviction)
    if not status.started_at and run.start_by and queued_at <= run.start_by < now():
        return status.too_late(detail)
    return status


async def _conclude(status: Status, launched: Launched, launcher: Launcher, run_state: RunState) -> Status:
    if status.state == "failed":
        status = status.with_(reason=scrubber_of(launcher.run).text(status.reason or ""))
        try:
            # Noted first: once the workload is halted, a retry could only say that it was deleted.
            await asyncio.to_thread(run_state.write, status)
        finally:
            await free_the_gpus(launcher, launched)
        status = await with_last_words(status, launcher)
    elif not launcher.run.has_server:
        await _best_effort(launcher.fetch(launched), "fetch the logs")
    await asyncio.to_thread(run_state.write, status)
    return status


async def free_the_gpus(launcher: Launcher, launched: Launched) -> None:
    """Logs that go with their pods come first."""
    if launcher.logs_outlast_the_workload:
        await _best_effort(launcher.halt(launched), "halt the workload")
        await _best_effort(launcher.fetch(launched), "fetch the logs")
        return
    try:
        await _best_effort(launcher.fetch(launched), "fetch the logs", within_s=_FETCH_BEFORE_HALT_S)
    finally:
        await _best_effort(launcher.halt(launched), "halt the workload")


async def with_last_words(status: Status, launcher: Launcher) -> Status:
    await asyncio.to_thread(launcher.logs.join_parts)
    return status.with_(reason=f"{status.reason}{await asyncio.to_thread(launcher.logs.last_words, status.log)}")


async def _best_effort(action: Awaitable[object], what: str, within_s: float | None = None) -> None:
    """For what a later step does again."""
    try:
        async with asyncio.timeout(within_s):
            await action
    except (BenchwatchError, TimeoutError) as error:
        log.warning("Could not %s: %s", what, explain(error))


def require_success(status: Status) -> None:
    if status.state != "succeeded":
        raise RunError(status.reason)
