"""Writes a run's rows, one for each point, whatever became of the run."""

from benchwatch.model.errors import ServiceError
from benchwatch.model.notes import Launched, Queued, Released, Status
from benchwatch.model.row import Row, Rows
from benchwatch.model.run import Run
from benchwatch.results import open_results
from benchwatch.steps.indexes import OPEN_RUNS, UNWRITTEN, Unwritten
from benchwatch.steps.journal import Journal
from benchwatch.steps.load import missing_points
from benchwatch.steps.outcome import rows_of
from benchwatch.steps.parse import parse

KEPT = "The rows are kept with the artifacts, and the next judge or janitor writes them."


def record(run: Run) -> list[Row]:
    rows = rows_of(run)
    journal = Journal(run)
    journal.write(Rows(rows=rows))
    try:
        open_results(run.results).write(rows)
    except ServiceError as error:
        UNWRITTEN.add(run.store, run.run_id, Unwritten(results=run.results, rows=rows))
        _close(run, journal)
        raise ServiceError(f"{error}\n{KEPT}") from error
    UNWRITTEN.remove(run.store, run.run_id)
    _close(run, journal)
    return rows


def _close(run: Run, journal: Journal) -> None:
    """A run that was never released stays the janitor's business."""
    if journal.read(Released) or not (journal.read(Launched) or journal.read(Queued)):
        OPEN_RUNS.remove(run.store, run.run_id)


def record_if_failed(run: Run) -> None:
    """For when no later step may run. A run that has only its parsing ahead of it is left to those steps."""
    journal = Journal(run)
    status = journal.read(Status)
    if status is None or status.state != "succeeded":
        record(run)
    elif run.is_serving and missing_points(run):
        parse(run)
        record(run)
