"""Writes a run's description, and starts nothing."""

import secrets

from benchwatch.model.notes import Opened, Released, now
from benchwatch.model.run import Run
from benchwatch.steps.indexes import OPEN_RUNS, OpenRun
from benchwatch.steps.journal import Journal


def open_run(run: Run) -> None:
    journal = Journal(run)
    with journal.step("open"):
        journal.write(journal.description())
        OPEN_RUNS.add(run.store, run.run_id, OpenRun(folder=run.folder, since=now()))
        journal.delete(Released)
        journal.write(Opened(attempt=secrets.token_hex(6)))
