"""Removes all that a run started. It succeeds if nothing is there, and works while the store is down."""

import logging
from contextlib import suppress

from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.model.errors import ServiceError
from benchwatch.model.notes import Launched, Opened, Released, now
from benchwatch.model.run import Run
from benchwatch.steps.journal import Journal
from benchwatch.steps.turn import give_up_turn

log = logging.getLogger(__name__)


async def release(run: Run, access: Access) -> None:
    """If the run is cleared meanwhile, the new attempt is left alone."""
    journal, attempts = Journal(run), set()
    launcher = launcher_for(journal.description_if_readable(), access)
    with suppress(ServiceError):
        attempts = {note.attempt for note in (journal.read(Opened), journal.read(Launched)) if note}
    with journal.step("release"):
        await launcher.stop(attempts)
        try:
            opened = journal.read(Opened)
            if not (is_cleared := bool(opened and attempts and opened.attempt not in attempts)):
                journal.delete(Opened)
        except ServiceError as error:
            raise ServiceError(f"The workload is gone, but that could not be noted. {error}") from error
        # A launch that was still under way has either started its workload by now, or will find the run closed.
        await launcher.stop(attempts)
        await give_up_turn(run, access, attempts)
        if not is_cleared and journal.read(Opened) is None:
            journal.write(Released(at=now()))
    log.info("Released %s", run.name)
