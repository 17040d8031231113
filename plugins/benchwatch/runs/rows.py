"""Rows from a run's description, before and after a measurement is known."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from benchwatch.analysis.objectives import with_objectives
from benchwatch.model.clock import now
from benchwatch.model.fields import dig
from benchwatch.model.images import digest_in
from benchwatch.model.measurement import Basis, Measurement, ReplicaColumns
from benchwatch.model.metrics import measured_only
from benchwatch.model.names import digest
from benchwatch.model.row import TRAINING_POINT, Row, RowStatus
from benchwatch.model.run import Request, Run, run_id_of
from benchwatch.model.serving import Point
from benchwatch.recipes.fingerprint import point_parts
from benchwatch.runs.run_state import publishable


def _requested(request: Request) -> dict[str, Any]:
    return {**request.model_dump(exclude={"origin"}), "recorded_at": now()}


def unmeasured_rows(run: Run, status: RowStatus, reason: str | None, points: list[Point] | None = None) -> list[Row]:
    """One for each of `points`, else of the recipe's own."""
    run = publishable(run)
    recipe, helm = run.recipe, run.recipe.launch and run.recipe.launch.helm
    shared = Row(
        **_requested(run.request),
        run_id=run.run_id,
        recipe=recipe.name,
        kind=recipe.kind,
        image=recipe.image,
        image_digest=digest_in(recipe.image),
        quarantined=recipe.quarantined and run.request.campaign is not None,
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
        location=dig(run.cluster.model_dump(), "gke", "location"),
        hardware=run.cluster.gpu,
        workload_name=run.name,
        source_commit=helm.source.ref if helm and helm.source else None,
        nodes=run.nodes,
        gpus=recipe.gpus,
        decode_gpus=recipe.decode_gpus,
        artifacts_url=None if status == "not_run" else run.folder,
        recipe_json=recipe.model_dump_json(exclude_none=True),
    )

    def at(point: Point | None) -> Row:
        parts = dict(run.series_parts or run.fingerprint_parts)
        parts |= point_parts(recipe.load, point) if recipe.load and point else {}
        return shared.with_(
            **dict(point or {}),
            point=point.name if point else TRAINING_POINT,
            fingerprint=digest(parts) if run.fingerprint_parts else None,
            fingerprint_json=json.dumps(parts, sort_keys=True),
        )

    return [at(point) for point in points or recipe.load.points] if recipe.load else [at(None)]


def with_measurement(row: Row, measurement: Measurement) -> Row:
    basis = {name: value for name in Basis.model_fields if (value := getattr(measurement, name)) is not None}
    row = row.with_(**basis).with_(
        framework=row.framework or measurement.framework, warnings=[*row.warnings, *measurement.warnings]
    )
    if scaled := measurement.scaled:
        row = row.with_(**scaled.model_dump(include=set(ReplicaColumns.model_fields)))
        row = row.with_(gpu_hours=row.gpu_hours and max(0, row.gpu_hours + scaled.extra_gpu_hours))
    if measurement.valid:
        return row.with_(metrics=measurement.metrics)
    # An invalid result's figures stay in its folder, where no average over the table can pick them up.
    return row.with_(metrics=measured_only({"error_rate": measurement.metrics.get("error_rate")}))


def _with_floors(row: Row, floors: Mapping[str, float]) -> Row:
    if row.status != "ok":
        return row
    values = {metric: row.metrics.get(metric) for metric in floors}
    below = [
        f"{metric} is {value:.4g}, below its floor of {floors[metric]:g}"
        for metric, value in values.items()
        if value is not None and value < floors[metric]
    ]
    unknown = [f"{metric} was not measured, so its floor is not checked" for metric in values if values[metric] is None]
    return row.with_(below_floor="; ".join(below) or None, warnings=[*row.warnings, *unknown])


def finished(rows: Sequence[Row], run: Run) -> list[Row]:
    """The rows of one run, against the recipe's floors and objectives."""
    rows, load = [_with_floors(row, run.recipe.judge.floors) for row in rows], run.recipe.load
    return with_objectives(rows, run.recipe.slo, is_whole=load.is_whole) if load else rows


def unplanned_row(request: Request, recipe: str, reason: str, image: str | None = None) -> Row:
    run_id = run_id_of(request, recipe, image, repeat=0)
    return Row(**_requested(request), run_id=run_id, recipe=recipe, image=image, status="failed", reason=reason)
