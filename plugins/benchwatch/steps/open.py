"""Writes a run's description, and starts nothing."""

import secrets

from benchwatch.model.notes import Opened, Released
from benchwatch.model.run import Run
from benchwatch.steps.journal import Journal


def open_run(run: Run) -> None:
    journal = Journal(run)
    with journal.step("open"):
        journal.write(journal.description())
        journal.delete(Released)
        journal.write(Opened(attempt=secrets.token_hex(6)))
