"""Ends a run that someone stopped while it was waited for."""

import asyncio

from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.model.notes import Launched, Opened
from benchwatch.model.run import Run
from benchwatch.steps.journal import Journal
from benchwatch.steps.record import record
from benchwatch.steps.wait import fetch_briefly


async def halt(run: Run, access: Access, launched: Launched) -> None:
    launcher = launcher_for(run, access)
    try:
        await fetch_briefly(launcher, launched)
    finally:
        await launcher.halt(launched)


async def abandon(run: Run, access: Access, launched: Launched, reason: str) -> None:
    """For when no later step may run: Airflow skips them all after a DAG run's timeout, say."""
    journal = Journal(run)
    await halt(run, access, launched)
    opened = await asyncio.to_thread(journal.read, Opened)
    if opened is None or opened.attempt != launched.attempt:
        return  # It is released, or was cleared and belongs to a new attempt.
    await asyncio.to_thread(journal.note_failure, "wait", reason)
    await asyncio.gather(launcher_for(run, access).stop(), asyncio.to_thread(record, run))
