"""Writes a run's row, whatever became of the run."""

import datetime as dt
import json
from collections.abc import Iterator, Mapping
from typing import Any

from benchwatch.model.errors import ServiceError
from benchwatch.model.measurement import Basis, Measurement
from benchwatch.model.notes import Collected, Launched, Released, Status, now
from benchwatch.model.row import Row, RowStatus
from benchwatch.model.run import Refusal, Request, Run, run_id_of
from benchwatch.results import open_results
from benchwatch.steps.journal import Journal, publishable
from benchwatch.steps.parse import why_invalid


def record(run: Run) -> Row:
    row = row_of(run)
    Journal(run).write(row)  # First, so that a result store that is down loses nothing.
    open_results(run.results).write([row])
    return row


def record_if_failed(run: Run) -> None:
    """A run that did not succeed has nothing to parse, so its row need not wait."""
    status = Journal(run).read(Status)
    if status is None or status.state != "succeeded":
        record(run)


def row_of(run: Run) -> Row:
    journal = Journal(run)
    run, failures = journal.description(), journal.failures()
    status, measurement = journal.read(Status), journal.read(Measurement)
    collected, released = journal.read(Collected) or Collected(), journal.read(Released)
    outcome, reason = _outcome(run, status, measurement, failures)
    row = unmeasured_row(run, outcome, reason)
    if measurement and outcome != "failed":
        basis = {name: value for name in Basis.model_fields if (value := getattr(measurement, name)) is not None}
        row = row.with_(**basis).with_(framework=row.framework or measurement.framework)
        # An invalid run's figures stay in its folder, where no average over the table can pick them up.
        row = row.with_(metrics=measurement.metrics) if outcome == "ok" else row
    if status:
        row = row.with_(**_usage(run, status, journal.read(Launched), released))
    return row.with_(
        warnings=[*row.warnings, *_warnings(status, measurement, collected, failures)],
        profile_url=collected.profile,
        released=released is not None,
    )


def row_despite_outage(run: Run) -> Row:
    """The last resort: if even the run's folder cannot be read, the row says that."""
    try:
        return row_of(run)
    except ServiceError as error:
        return unmeasured_row(run, "failed", str(error))


def _outcome(
    run: Run, status: Status | None, measurement: Measurement | None, failures: Mapping[str, str]
) -> tuple[RowStatus, str | None]:
    for step in ("open", "launch"):
        if step in failures:
            return "failed", failures[step]
    if status and status.state == "failed":
        return "failed", status.reason
    if status is None or not status.is_over:
        return "failed", failures.get("wait", "its tasks were stopped or killed before the workload finished")
    if measurement and measurement.valid:
        return "ok", None
    for step in ("parse", "collect"):
        if step in failures:
            return "failed", f"the workload finished, but {step} failed: {failures[step]}"
    if measurement is None:
        return "failed", "the workload finished, but its metrics were never parsed"
    return "invalid", why_invalid(run, measurement)


def _usage(run: Run, status: Status, launched: Launched | None, released: Released | None) -> dict[str, Any]:
    def seconds(start: dt.datetime | None, end: dt.datetime | None) -> float | None:
        # Kubernetes gives whole seconds, from another clock.
        return max(0.0, (end - start).total_seconds()) if start and end else None

    ended = status.ended_at or (released.at if released else None)
    held = seconds(status.started_at, ended)
    return {
        "started_at": status.started_at,
        "ended_at": ended,
        "queue_time_s": seconds(launched.at if launched else None, status.started_at or ended),
        "gpu_hours": held * run.recipe.gpus / 3600 if held is not None and run.recipe.gpus is not None else None,
        "node_names": status.node_names,
        "image_digest": status.image_digests[0] if len(status.image_digests) == 1 else None,
    }


def _warnings(
    status: Status | None, measurement: Measurement | None, collected: Collected, failures: Mapping[str, str]
) -> Iterator[str]:
    if status and len(status.image_digests) > 1:
        yield f"its pods ran different images: {', '.join(status.image_digests)}"
    if measurement:
        yield from measurement.warnings
        if measurement.profiled and not collected.profile:
            yield "the run was profiled, but no .xplane.pb profile was found"
    yield from (f"{step} failed: {failures[step]}" for step in ("collect", "release") if step in failures)


def _requested(request: Request) -> dict[str, Any]:
    return {**request.model_dump(exclude={"origin"}), "recorded_at": now()}


def unmeasured_row(run: Run, status: RowStatus, reason: str | None) -> Row:
    run = publishable(run)
    recipe = run.recipe
    return Row(
        **_requested(run.request),
        run_id=run.run_id,
        recipe=recipe.name,
        kind=recipe.kind,
        image=recipe.image,
        status=status,
        reason=reason,
        warnings=run.warnings,
        min_change=recipe.judge.min_change,
        model=recipe.model,
        framework=recipe.framework,
        precision=recipe.precision,
        global_batch_size=recipe.training.global_batch_size,
        sequence_length=recipe.training.sequence_length,
        optimizer=recipe.training.optimizer,
        cluster=recipe.cluster,
        hardware=run.cluster.gpu,
        nodes=run.nodes,
        gpus=recipe.gpus,
        artifacts_url=None if status == "not_run" else run.folder,
        recipe_json=recipe.model_dump_json(exclude_none=True),
        fingerprint=run.fingerprint,
        fingerprint_json=json.dumps(run.fingerprint_parts, sort_keys=True),
    )


def refused_row(refusal: Refusal) -> Row:
    run_id = run_id_of(refusal.request, refusal.recipe, image=None, repeat=0)
    return Row(
        **_requested(refusal.request),
        run_id=run_id,
        recipe=refusal.recipe,
        status="failed",
        reason=refusal.reason,
    )
