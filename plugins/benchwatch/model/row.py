"""A result row. Both stores derive their columns from this class: add fields, never change one."""

import datetime as dt
from typing import Literal

from benchwatch.model.fields import Record
from benchwatch.model.measurement import Basis, Metrics

SCHEMA_VERSION = 1
TRAINING_POINT = "train"

RowStatus = Literal["ok", "invalid", "failed", "not_run"]
Verdict = Literal["no_baseline", "steady", "improved", "suspect", "regressed"]
VERDICT_COLUMNS = ("verdict", "verdict_detail", "verdict_metric", "baseline", "change", "threshold")


class Row(Basis):
    run_id: str
    point: str = TRAINING_POINT
    date: dt.date
    recipe: str
    kind: str | None = None
    image: str | None = None
    image_digest: str | None = None
    listed_at: dt.datetime
    trial: bool = False
    status: RowStatus
    reason: str | None = None
    warnings: list[str] = []
    metrics: Metrics = Metrics()

    verdict: Verdict | None = None
    verdict_detail: str | None = None
    verdict_metric: str | None = None
    baseline: float | None = None
    change: float | None = None
    threshold: float | None = None
    min_change: float | None = None

    slo_met: bool | None = None
    slo_detail: str | None = None
    run_missed_slo: bool | None = None
    is_best: bool | None = None
    on_frontier: bool | None = None

    model: str | None = None
    cluster: str | None = None
    hardware: str | None = None
    nodes: int | None = None
    gpus: int | None = None
    decode_gpus: int | None = None
    node_names: list[str] = []

    started_at: dt.datetime | None = None
    ended_at: dt.datetime | None = None
    queue_time_s: float | None = None
    gpu_hours: float | None = None
    released: bool | None = None

    artifacts_url: str | None = None
    profile_url: str | None = None
    recipe_json: str | None = None
    fingerprint: str | None = None
    fingerprint_json: str | None = None

    campaign: str | None = None
    airflow_dag_id: str | None = None
    airflow_run_id: str | None = None
    requested_by: str | None = None
    comment: str | None = None
    recorded_at: dt.datetime
    schema_version: int = SCHEMA_VERSION

    @property
    def key(self) -> tuple[str, str]:
        return self.run_id, self.point

    @property
    def series(self) -> tuple[str, str, str | None, str | None]:
        """Two load generators, or two versions of one, can report different figures for one server."""
        return self.recipe, self.point, self.fingerprint, self.load_generator

    @property
    def title(self) -> str:
        title = f"{self.recipe} on {self.image}" if self.image else self.recipe
        return title if self.point == TRAINING_POINT else f"{title} at {self.point}"

    @property
    def is_regression(self) -> bool:
        return self.verdict in ("suspect", "regressed")


class Rows(Record):
    rows: list[Row]
