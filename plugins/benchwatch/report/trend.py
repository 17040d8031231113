"""A metric across images, with its noise band and what happened on the way."""

import datetime as dt
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from benchwatch.analysis.changepoints import changes_in
from benchwatch.analysis.gates import Gate
from benchwatch.judging.history import History, MetricSeries
from benchwatch.model.images import short_image
from benchwatch.model.row import Row
from benchwatch.report.charts import Chart, label_of, metric_axis, rule, text
from benchwatch.report.metrics import written

_TICKS = 5
_MARKS = {
    "regressed": {"symbol": "diamond", "color": "@bad", "size": 8},
    "suspect": {"symbol": "diamond-open", "color": "@warn", "size": 10},
    "run": {"symbol": "circle", "color": "@accent", "size": 5},
}


def trend(history: History, point: str, since: dt.date, judged: Sequence[Row]) -> Iterator[Chart]:
    """A chart for each of the history's metrics. Marks come from the stored verdicts, which know the whole series."""
    shown = [place for place, build in enumerate(history.builds) if any(row.date >= since for row in build)]
    by_gate: dict[Gate, list[MetricSeries]] = defaultdict(list)
    for figure in history.figures.values():
        if figure.nights[0][0].point == point and shown and figure.places[-1] >= shown[0]:
            by_gate[figure.gate].append(figure)
    first_bad = {row.first_bad_image for row in judged if row.point == point and row.first_bad_image}
    for gate, figures in by_gate.items():
        ticks = shown[:: -math.ceil(len(shown) / _TICKS)]
        labels = [label_of(history.builds[place][0].image)[-22:] for place in ticks]
        layout = {
            "xaxis": {"tickvals": ticks, "ticktext": labels, "range": [shown[0] - 1, shown[-1] + 1], "showgrid": False},
            "yaxis": metric_axis(gate.metric),
            "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
            "shapes": list(_events(history, figures, first_bad, shown[0])),
            "showlegend": True,
        }
        data = [trace for figure in figures for trace in _band_and_line(figure, shown[0], figure is figures[-1])]
        yield Chart(gate.title, [*data, *_runs(figures, shown[0]), *_failures(history, point, shown)], layout)


def _band_and_line(figure: MetricSeries, first: int, is_in_legend: bool) -> Iterator[dict[str, Any]]:
    nights = [(place, own) for place, own in zip(figure.places, figure.tracker.readings, strict=True) if place >= first]
    known = [(place, own) for place, own in nights if own.noise]
    plain = {"mode": "lines", "hoverinfo": "skip", "showlegend": False}
    for side in (-1, 1) if known else ():
        edge = [figure.gate.value(own.baseline + side * own.threshold) for _, own in known]
        filled = {"fill": "tonexty", "fillcolor": "@band", "name": "noise band", "showlegend": is_in_legend}
        yield {**plain, "x": [place for place, _ in known], "y": edge, "line": {"width": 0, "shape": "hvh"}} | (
            filled if side > 0 else {}
        )
    values = [figure.gate.value(own.value) for _, own in nights]
    yield {**plain, "x": [place for place, _ in nights], "y": values, "line": {"color": "@accent", "width": 1}}


def _runs(figures: Sequence[MetricSeries], first: int) -> Iterator[dict[str, Any]]:
    metric, by_mark = figures[0].gate.metric, defaultdict(list)
    for figure in figures:
        for night, (place, rows) in enumerate(zip(figure.places, figure.nights, strict=True)):
            # A row's verdict is that of its worst metric, and says nothing against the others.
            has_fallen = any(drop.first <= night < (drop.closed or math.inf) for drop in figure.tracker.drops)
            for row in rows if place >= first else ():
                is_marked = row.is_regression and (has_fallen or row.verdict_metric in (None, metric))
                by_mark[row.verdict if is_marked else "run"].append((place, row))
    for mark, runs in by_mark.items():
        values = [row.metrics[metric] for _, row in runs]
        notes = [
            f"{written(metric, value)}{', rerun' * bool(row.rerun_of)}"
            for value, (_, row) in zip(values, runs, strict=True)
        ]
        yield _markers(str(mark), runs, values, notes) | {"marker": _MARKS[str(mark)], "showlegend": mark != "run"}


def _failures(history: History, point: str, shown: Sequence[int]) -> Iterator[dict[str, Any]]:
    """Along the bottom, since they have no value. A run that could not be planned has no point."""
    own = ((place, row) for place in shown for row in history.builds[place] if row.point == point or not row.kind)
    if failed := [(place, row) for place, row in own if row.has_failed]:
        notes = [(row.reason or "").partition("\n")[0][:80] for _, row in failed]
        marker = {"symbol": "x", "color": "@text", "size": 9}
        yield _markers("failed", failed, [0.04] * len(failed), notes) | {"marker": marker, "yaxis": "y2"}


def _markers(
    name: str, runs: Sequence[tuple[int, Row]], values: Sequence[float], notes: Sequence[str]
) -> dict[str, Any]:
    return {
        **{"name": name, "mode": "markers", "x": [place for place, _ in runs], "y": values, "hoverinfo": "text"},
        "text": [f"{text(short_image(row.image))}<br>{text(note)}" for (_, row), note in zip(runs, notes, strict=True)],
        "customdata": [row.run_id for _, row in runs],
    }


def _events(
    history: History, figures: Sequence[MetricSeries], first_bad: set[str], first: int
) -> Iterator[dict[str, Any]]:
    """Of several at one image, the last is drawn."""
    changes = (figure.places[night] for figure in figures for night in changes_in(figure.tracker))
    events = dict.fromkeys(changes, ("change", "@muted", "dot"))
    events |= {figure.places[0]: ("new series", "@muted", "longdash") for figure in figures[1:]}
    bad = (place for place, build in enumerate(history.builds) if any(row.image in first_bad for row in build))
    events |= dict.fromkeys(bad, ("first bad", "@bad", "dash"))
    for place, (words, colour, dash) in events.items():
        yield from [rule(place - 0.5, words, colour=colour, dash=dash)] * (place >= first)
    yield from (rule(place, "accepted", colour="@good", dash="dashdot") for place in history.accepted if place >= first)
