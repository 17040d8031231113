"""What became of a run and what it cost, as a row for each point, from the notes of its steps."""

import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from benchwatch.artifacts.logs import RunLogs
from benchwatch.model.errors import ServiceError
from benchwatch.model.images import digest_in
from benchwatch.model.measurement import Measured, Measurement
from benchwatch.model.metrics import measured_only
from benchwatch.model.row import Row, RowStatus
from benchwatch.model.run import Run
from benchwatch.model.run_state import (
    Collected,
    EarlierTries,
    Eviction,
    Launched,
    PointResult,
    Queued,
    Released,
    Status,
)
from benchwatch.runs.points import results_of
from benchwatch.runs.rows import finished, unmeasured_rows, with_measurement
from benchwatch.runs.run_state import RunState


def rows_despite_outage(run: Run) -> list[Row]:
    """The last resort: if even the run's folder cannot be read, the rows say that."""
    try:
        return rows_of(run)
    except ServiceError as error:
        return unmeasured_rows(run, "failed", str(error))


@dataclass(frozen=True)
class _Notes:
    run: Run
    run_state: RunState
    failures: Mapping[str, str]
    launched: Launched | None
    status: Status | None
    results: Mapping[str, PointResult]
    measured: Mapping[str, Measurement]
    collected: Collected
    released: Released | None
    queued: Queued | None
    evictions: list[Eviction]


def rows_of(run: Run) -> list[Row]:
    run_state = RunState(run)
    run = run_state.description()
    notes = _Notes(
        run,
        run_state,
        run_state.failures(),
        run_state.read(Launched),
        status := run_state.read(Status),
        results_of(run) if run.has_server else {},
        (run_state.read(Measured) or Measured()).points,
        run_state.read(Collected) or Collected(),
        run_state.read(Released),
        run_state.read(Queued),
        [*(run_state.read(EarlierTries) or EarlierTries()).evictions, *(status.requeues if status else [])],
    )
    blank = unmeasured_rows(run, "failed", None)
    interrupted = next((row.point for row in blank if row.point not in notes.results), None)
    rows = [_filled(row, notes, was_reached=row.point == interrupted, points=len(blank)) for row in blank]
    return finished(rows, run)


def _filled(row: Row, notes: _Notes, *, was_reached: bool, points: int) -> Row:
    measurement = notes.measured.get(row.point)
    status, reason = _outcome(row.point, notes, was_reached)
    row = row.with_(status=status, reason=reason, **_usage(row.point, notes, points))
    if measurement and (status in ("ok", "invalid") or measurement.scaled):
        row = with_measurement(row, measurement)
    if status == "ok" and notes.run.has_server and notes.run.recipe.launch and notes.status:
        ready_after = _seconds(notes.status.started_at, notes.status.ended_at)
        row = row.with_(metrics=measured_only({**row.metrics, "time_to_ready_s": ready_after}))
    return row.with_(
        warnings=[*row.warnings, *_warnings(notes, measurement)],
        profile_url=notes.collected.profile,
        released=notes.released is not None,
        console_url=next((each.console_url for each in notes.launched.workloads), None) if notes.launched else None,
        evicted=bool(status in ("failed", "not_run") and notes.status and notes.status.eviction),
        evictions=len(notes.evictions),
    )


def _why_no_workload(notes: _Notes) -> str | None:
    for step in ("open", "launch"):
        if step in notes.failures:
            return notes.failures[step]
    if notes.status and notes.status.is_over:
        return notes.status.reason if notes.status.state == "failed" else None
    return notes.failures.get("wait", "its tasks were stopped or killed before the workload finished")


def _outcome(point: str, notes: _Notes, was_reached: bool) -> tuple[RowStatus, str | None]:
    if reason := _why_no_workload(notes):
        return "not_run" if notes.status and notes.status.was_too_late else "failed", reason
    result, measurement = notes.results.get(point), notes.measured.get(point)
    if notes.run.has_server and result is None:
        reason = notes.failures.get("load", "its tasks were stopped or killed before the sweep finished")
        return ("failed", reason) if was_reached else ("not_run", reason.splitlines()[0])
    if result and result.not_run_because:
        return "not_run", result.not_run_because
    if measurement and measurement.scaled and measurement.scaled.missed:
        return "failed", "; ".join([*measurement.problems, measurement.scaled.missed])
    if measurement and measurement.valid:
        return "ok", None
    for step in ("parse",) if result else ("parse", "collect"):
        if step in notes.failures:
            return "failed", f"the workload finished, but {step} failed: {notes.failures[step]}"
    if measurement is None:
        return "failed", "the workload finished, but its metrics were never parsed"
    problems = "; ".join(measurement.problems)
    return (
        "invalid",
        problems if result else f"the workload exited 0, but {problems}{RunLogs(notes.run_state.store).last_words()}",
    )


def _seconds(start: dt.datetime | None, end: dt.datetime | None) -> float | None:
    # Kubernetes gives whole seconds, from another clock.
    return max(0.0, (end - start).total_seconds()) if start and end else None


def _usage(point: str, notes: _Notes, points: int) -> dict[str, Any]:
    status, gpus, result = notes.status, notes.run.recipe.gpus, notes.results.get(point)
    retried = sum(each.gpu_hours for each in status.failed_tries) if status else 0
    lost = (retried + sum(eviction.gpu_hours for eviction in notes.evictions)) / points
    if status is None:
        return {"gpu_hours": lost or None}
    is_serving = notes.run.has_server and status.state == "succeeded"
    ended = None if is_serving else status.ended_at
    if is_serving and len(notes.results) == points:
        ended = max(filter(None, (each.ended_at for each in notes.results.values())), default=None)
    ended = ended or status.died_at or (notes.released.at if notes.released else None)
    held = _seconds(status.started_at, ended)
    if held is not None:
        # A point has its own time and an equal share of the rest, so that a run's rows add up to what it cost.
        spans = {name: _seconds(each.started_at, each.ended_at) or 0 for name, each in notes.results.items()}
        held = spans.get(point, 0) + max(0, held - sum(spans.values())) / points
    asked = notes.queued or notes.launched
    reported = status.image_digests[0] if len(status.image_digests) == 1 else None
    return {
        "started_at": result.started_at if result else status.started_at,
        "ended_at": result.ended_at if result else ended,
        "queue_time_s": _seconds(asked.at if asked else None, status.started_at or ended),
        "gpu_hours": lost + held * gpus / 3600 if held is not None and gpus is not None else lost or None,
        "node_names": status.node_names,
        "image_digest": digest_in(notes.run.recipe.image) or reported,
    }


def _warnings(notes: _Notes, measurement: Measurement | None) -> Iterator[str]:
    if notes.status and len(notes.status.image_digests) > 1:
        yield f"its pods ran different images: {', '.join(notes.status.image_digests)}"
    yield from (f"it was started again after {eviction.reason}" for eviction in notes.evictions)
    yield from (
        f"it was tried again after {each.reason}" for each in (notes.status.failed_tries if notes.status else [])
    )
    yield from notes.collected.warnings
    if measurement and measurement.profiled and measurement.framework == "maxtext" and not notes.collected.profile:
        yield "the run was profiled, but no .xplane.pb profile was found"
    yield from (f"{step} failed: {notes.failures[step]}" for step in ("collect", "release") if step in notes.failures)
