"""Ends a run that someone stopped while it was waited for."""

import asyncio
from contextlib import suppress

from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.model.errors import BenchwatchError
from benchwatch.model.notes import Launched, Opened
from benchwatch.model.run import Run
from benchwatch.steps.collect import collect_points
from benchwatch.steps.journal import Journal
from benchwatch.steps.record import record_if_failed
from benchwatch.steps.wait import free_the_gpus

_FILES_WITHIN_S = 8  # Airflow gives a trigger 30 s for all of this.


async def abandon(run: Run, access: Access, launched: Launched, step: str) -> None:
    """For when no later step may run: Airflow skips them all after a DAG run's timeout, say."""
    journal = Journal(run)
    launcher = launcher_for(await asyncio.to_thread(journal.description_if_readable), access)
    await free_the_gpus(launcher, launched)
    opened = await asyncio.to_thread(journal.read, Opened)
    if opened is None or opened.attempt != launched.attempt:
        return  # It is released, or was cleared and belongs to a new attempt.
    await asyncio.to_thread(journal.note_failure, step, f"its {step} task was stopped in Airflow")
    with suppress(BenchwatchError, TimeoutError):  # The load generator's pod is about to go, and its files with it.
        await asyncio.wait_for(collect_points(run, access, await launcher.scrubber()), _FILES_WITHIN_S)
    await asyncio.gather(launcher.stop(), asyncio.to_thread(record_if_failed, run))
