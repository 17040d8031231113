"""Ends a run that someone stopped while it was waited for."""

import asyncio
from contextlib import suppress

from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.launchers.base import Launcher
from benchwatch.model.errors import BenchwatchError
from benchwatch.model.run import Run
from benchwatch.model.run_state import Launched, Opened, Queued
from benchwatch.runs.admission import give_up_turn
from benchwatch.runs.run_state import RunState
from benchwatch.steps.collect import collect_points
from benchwatch.steps.record import record_if_failed
from benchwatch.steps.wait import free_the_gpus

_FILES_WITHIN_S = 8  # Airflow gives a trigger 30 s for all of this.


async def cancel(run: Run, access: Access, launched: Launched, step: str) -> None:
    """For when no later step may run: Airflow skips them all after a DAG run's timeout, say."""
    run_state = RunState(run)
    launcher = launcher_for(await asyncio.to_thread(run_state.description_if_readable), access)
    await free_the_gpus(launcher, launched)
    opened = await asyncio.to_thread(run_state.read, Opened)
    if opened is None or opened.attempt != launched.attempt:
        return  # It is released, or was cleared and belongs to a new attempt.
    await asyncio.to_thread(run_state.note_failure, step, f"its {step} task was stopped in Airflow")
    with suppress(BenchwatchError, TimeoutError):  # The load generator's pod is about to go, and its files with it.
        scrubber = await launcher.scrubber()
        async with asyncio.timeout(_FILES_WITHIN_S):
            await collect_points(run, access, scrubber)
    await asyncio.gather(_remove(launcher, access, launched), asyncio.to_thread(_record_unless_cleared, run, opened))


async def _remove(launcher: Launcher, access: Access, launched: Launched) -> None:
    await launcher.stop([launched.attempt])
    await give_up_turn(launcher.run, access, [launched.attempt])


def _record_unless_cleared(run: Run, opened: Opened) -> None:
    if RunState(run).read(Opened) in (None, opened):
        record_if_failed(run)


async def cancel_admission(run: Run, access: Access, queued: Queued) -> None:
    await give_up_turn(run, access, [queued.attempt])
    if await asyncio.to_thread(RunState(run).read, Opened) == Opened(attempt=queued.attempt):
        await asyncio.to_thread(
            RunState(run).note_failure, "launch", "it was stopped in Airflow while it waited for GPUs"
        )
