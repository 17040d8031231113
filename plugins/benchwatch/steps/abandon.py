"""Ends a run that someone stopped while it was waited for."""

import asyncio

from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.model.notes import Launched, Opened
from benchwatch.model.run import Run
from benchwatch.steps.journal import Journal
from benchwatch.steps.record import record_if_failed
from benchwatch.steps.wait import free_the_gpus


async def abandon(run: Run, access: Access, launched: Launched, step: str) -> None:
    """For when no later step may run: Airflow skips them all after a DAG run's timeout, say."""
    journal = Journal(run)
    launcher = launcher_for(await asyncio.to_thread(journal.description_if_readable), access)
    await free_the_gpus(launcher, launched)
    opened = await asyncio.to_thread(journal.read, Opened)
    if opened is None or opened.attempt != launched.attempt:
        return  # It is released, or was cleared and belongs to a new attempt.
    await asyncio.to_thread(journal.note_failure, step, f"its {step} task was stopped in Airflow")
    await asyncio.gather(launcher.stop(), asyncio.to_thread(record_if_failed, run))
