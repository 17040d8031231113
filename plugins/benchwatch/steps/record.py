"""Writes a run's rows, one for each point, whatever became of the run."""

from benchwatch.model.errors import ServiceError
from benchwatch.model.row import Row, Rows
from benchwatch.model.run import Run
from benchwatch.model.run_state import Launched, Queued, Released, Status
from benchwatch.results import open_results
from benchwatch.runs.indexes import OPEN_RUNS, UNWRITTEN, Unwritten
from benchwatch.runs.outcome import rows_of
from benchwatch.runs.points import missing_points
from benchwatch.runs.run_state import RunState
from benchwatch.steps.parse import parse

KEPT = "The rows are kept with the artifacts, and the next judge or janitor writes them."


def record(run: Run) -> list[Row]:
    rows = rows_of(run)
    run_state = RunState(run)
    run_state.write(Rows(rows=rows))
    try:
        open_results(run.results).write(rows)
    except ServiceError as error:
        UNWRITTEN.add(run.store, run.run_id, Unwritten(results=run.results, rows=rows))
        _close(run, run_state)
        raise ServiceError(f"{error}\n{KEPT}") from error
    UNWRITTEN.remove(run.store, run.run_id)
    _close(run, run_state)
    return rows


def _close(run: Run, run_state: RunState) -> None:
    """A run that was never released stays the janitor's business."""
    if run_state.read(Released) or not (run_state.read(Launched) or run_state.read(Queued)):
        OPEN_RUNS.remove(run.store, run.run_id)


def record_if_failed(run: Run) -> None:
    """For when no later step may run. A run that has only its parsing ahead of it is left to those steps."""
    run_state = RunState(run)
    status = run_state.read(Status)
    if status is None or status.state != "succeeded":
        record(run)
    elif run.has_server and missing_points(run):
        parse(run)
        record(run)
