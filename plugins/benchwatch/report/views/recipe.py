"""One recipe across its images."""

import datetime as dt
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchwatch.analysis.gates import gates_of
from benchwatch.analysis.spread import Spread
from benchwatch.artifacts import open_store
from benchwatch.judging.builds import in_image_order
from benchwatch.judging.history import History
from benchwatch.model.row import Acceptance, Row
from benchwatch.model.run_state import BisectionProgress
from benchwatch.model.serving import Slo
from benchwatch.report import charts
from benchwatch.report.charts import Chart
from benchwatch.report.metrics import OTHERS
from benchwatch.report.trend import trend
from benchwatch.report.views.stores import Stores, whole_run
from benchwatch.results.query import LIGHT, Query

DAYS = 90
_LEAD_IN = dt.timedelta(45)  # Read but not shown, so that the first image has its noise band.
_FRONTIERS = 3


class Repeats(NamedTuple):
    """One round of reproducibility runs."""

    row: Row
    metric: str
    spread: Spread


@dataclass(frozen=True)
class RecipeView:
    name: str
    track: str | None
    tracks: list[str | None]
    point: str
    points: list[str]
    days: int
    newest: Row
    trends: list[Chart]
    frontiers: list[Chart]
    repeats: list[Repeats]
    repeats_chart: Chart | None
    bisection: BisectionProgress | None
    replicas: Chart | None
    spending: Chart | None
    gpu_hours: float
    acceptances: list[Acceptance]
    runs: list[Row]
    """At the point, newest first."""

    @property
    def pair(self) -> tuple[Row, Row] | None:
        """The newest result, after the last good one or else the one before."""
        if len(runs := [row for row in self.runs if row.status == "ok" and row.campaign != "reproducibility"]) < 2:
            return None
        newest = runs[0]
        return max(runs[1:], key=lambda row: (row.image == newest.last_good_image, row.image != newest.image)), newest


def recipe_view(
    stores: Stores, name: str, until: dt.date, track: str | None = None, point: str | None = None, days: int = DAYS
) -> RecipeView | None:
    """None if it has no rows in those days."""
    since = until - dt.timedelta(days)
    read = stores.results.select(Query([name], since=since - _LEAD_IN, columns=LIGHT))
    tracks = sorted({row.track for row in read if row.date >= since}, key=lambda each: each or "")
    track = track if track in tracks or not tracks else tracks[0]
    read = [row for row in read if row.track == track]
    if not (rows := [row for build in in_image_order(read) for row in build if row.date >= since]):
        return None
    acceptances = stores.results.acceptances([name], since - _LEAD_IN)
    history = History(in_image_order(row for row in read if row.is_in_a_series), acceptances)
    unjudged = History(history.builds, acceptances, gates=OTHERS)
    sweeps = _sweeps([row for row in rows if row.is_in_a_series] or rows)
    latest = whole_run(stores.results, sweeps[-1][0].run_id) if sweeps else []
    points = list(dict.fromkeys(row.point for row in sorted(rows, key=lambda row: row.point_order)))
    if point not in points:
        point = max(latest, key=lambda row: (row.is_regression, bool(row.is_best)), default=rows[-1]).point
    at_point = [row for row in rows if row.point == point]
    repeats = _repeats(at_point)
    progress = open_store(stores.artifacts).read(BisectionProgress.path(name, track))
    bisection = BisectionProgress.model_validate_json(progress) if progress else None
    return RecipeView(
        name=name,
        track=track,
        tracks=tracks,
        point=point,
        points=points,
        days=days,
        newest=next((row for row in reversed(at_point) if row.is_in_a_series), at_point[-1]),
        trends=[chart for each in (history, unjudged) for chart in trend(each, point, since, history.rows)],
        frontiers=charts.frontiers(_worth_comparing(sweeps), _slo_of(latest)),
        repeats=[each for each, _ in repeats],
        repeats_chart=charts.repeats([own for _, own in repeats], repeats[0][0].metric) if repeats else None,
        bisection=bisection if bisection and bisection.at.date() >= since else None,
        replicas=charts.replicas(latest),
        spending=charts.spending(rows),
        gpu_hours=sum(row.gpu_hours or 0 for row in rows),
        acceptances=[each for each in acceptances if each.date >= since],
        runs=at_point[::-1],
    )


def _sweeps(rows: Sequence[Row]) -> list[list[Row]]:
    """The measured points of each whole run."""
    by_run = defaultdict(list)
    for row in rows:
        if (row.status == "ok" or row.replicas) and not row.rerun_of and row.campaign != "bisect":
            by_run[row.run_id].append(row)
    return list(by_run.values())


def _worth_comparing(sweeps: Sequence[list[Row]]) -> list[list[Row]]:
    """Newest first, with the last good image if the newest has regressed."""
    good = {row.last_good_image for sweep in sweeps[-1:] for row in sweep} - {None}
    before = [sweep for sweep in sweeps[:-1] if sweep[0].image in good][-1:]
    others = [sweep for sweep in reversed(sweeps) if sweep not in before]
    return [*others[: _FRONTIERS - len(before)], *before]


def _slo_of(run: Sequence[Row]) -> dict[str, float]:
    stated = json.loads(run[0].recipe_json or "{}").get("slo", {}) if run else {}
    return {metric: limit for metric, limit in stated.items() if metric in Slo.model_fields and metric != "at"}


def _repeats(rows: Sequence[Row]) -> list[tuple[Repeats, list[Row]]]:
    rounds = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.listed_at):
        if row.campaign == "reproducibility" and gates_of(row):
            rounds[row.listed_at, gates_of(row)[0].metric].append(row)
    return [
        (Repeats(own[0], metric, Spread.of([row.metrics[metric] for row in own])), own)
        for (_, metric), own in rounds.items()
        if len(own) > 1
    ]
