"""Removes all that a run started. It succeeds if nothing is there, and works while the store is down."""

import logging

from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.model.errors import ServiceError
from benchwatch.model.notes import Opened, Released, now
from benchwatch.model.run import Run
from benchwatch.steps.journal import Journal

log = logging.getLogger(__name__)


async def release(run: Run, access: Access) -> None:
    journal = Journal(run)
    launcher = launcher_for(journal.description_if_readable(), access)
    with journal.step("release"):
        await launcher.stop()
        try:
            journal.delete(Opened)
        except ServiceError as error:
            raise ServiceError(f"The workload is gone, but that could not be noted. {error}") from error
        # A launch that was still under way has either started its workload by now, or will find the run closed.
        await launcher.stop()
        journal.write(Released(at=now()))
    log.info("Released %s", run.name)
