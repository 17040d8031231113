"""Each row's verdict, from the whole history of its recipe."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from benchwatch.analysis.tracker import MIN_BASELINE
from benchwatch.judging.builds import in_image_order
from benchwatch.judging.history import History, MetricSeries
from benchwatch.judging.regressions import Regression, Slowdown, regressions_in
from benchwatch.model.row import Row, Verdict

_WORST_FIRST = ("regressed", "suspect", "improved", "steady", "no_baseline")
_FAR = 2  # thresholds


class Finding(NamedTuple):
    """The verdict on one of a row's figures."""

    verdict: Verdict
    verdict_detail: str
    verdict_metric: str | None = None
    baseline: float | None = None
    change: float | None = None
    threshold: float | None = None
    last_good_image: str | None = None
    first_bad_image: str | None = None


def with_findings(row: Row, findings: Iterable[Finding]) -> Row:
    """The worst counts: a gain in one figure does not excuse a loss in another. It is the very row if it agrees."""
    worst = min(findings, key=lambda each: (_WORST_FIRST.index(each.verdict), -abs(each.change or 0)), default=None)
    verdict = worst._asdict() if worst else dict.fromkeys(Finding._fields)
    return row if all(getattr(row, name) == value for name, value in verdict.items()) else row.with_(**verdict)


def judged(history: History, regressions: Sequence[Regression]) -> list[Row]:
    slowdowns = [slowdown for regression in regressions for slowdown in regression.slowdowns]
    findings: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for figure in history.figures.values():
        own = sorted((each for each in slowdowns if each.figure is figure), key=lambda each: each.first)
        for night, rows in enumerate(figure.nights):
            for row in rows:
                findings[row.key].append(_finding(row, figure, night, own, history))
    for row, finding in _floor_findings(history, [each for each in slowdowns if each.figure is None]):
        findings[row.key].append(finding)
    return [with_findings(row, findings[row.key]) for row in history.rows]


def judged_trials(trials: Iterable[Row], history: History) -> list[Row]:
    """Each image's, as if it had been published next after the images that are no newer."""
    result = []
    for night in in_image_order(trials):
        order = in_image_order([*history.rows, *night])
        at = next(place for place, build in enumerate(order) if any(row.trial for row in build))
        earlier = [own for build in order[: at + 1] if (own := [row for row in build if not row.trial])]
        then = History([*earlier, night], history.acceptances, joined_as=history)
        result += [row for row in judged(then, regressions_in(then)) if row.trial]
    return result


def doubtful(history: History, rows: Iterable[Row]) -> list[Row]:
    """Those of the judged `rows` that rest on one run, which another could overturn."""
    newest = {
        figure.nights[-1][0].key
        for figure in history.figures.values()
        if figure.tracker.readings[-1].wants_a_rerun and figure.tracker.readings[-1].shift
    }
    measured = [(place, row) for place, build in enumerate(history.builds) for row in build if row.status == "ok"]
    runs: dict[Any, list[Row]] = defaultdict(list)
    for place, row in measured:
        runs[place, row.series].append(row)
    alone = {own[0].key for own in runs.values() if len(own) == 1}
    return [row for row in rows if row.key in alone and (row.verdict == "suspect" or row.key in newest)]


def _finding(row: Row, figure: MetricSeries, night: int, slowdowns: Sequence[Slowdown], history: History) -> Finding:
    gate, reading, place = figure.gate, figure.tracker.readings[night], figure.places[night]
    slowdown = next((each for each in reversed(slowdowns) if each.holds(place)), None)
    if not reading.noise and not slowdown:
        return Finding("no_baseline", f"{night} of the {MIN_BASELINE} earlier images that a verdict needs")
    baseline = reading.baseline if slowdown is None or slowdown.baseline is None else slowdown.baseline
    change, threshold = gate.change(baseline, gate.score(row)), math.expm1(reading.threshold) if reading.noise else None
    figures = gate.metric, gate.value(baseline), change, threshold
    if slowdown:
        return Finding("regressed", slowdown.sentence, *figures, *slowdown.images)
    measured = (
        f"{gate.title} {gate.figure(gate.score(row))} is {change:+.1%} against its level of {gate.figure(baseline)}"
    )
    if word := history.accepted.get(place):
        return Finding("steady", f"{measured}; accepted by {word.accepted_by}: {word.why}", *figures)
    verdict, remark = _outside_a_regression(row, figure, night, slowdowns)
    return Finding(verdict, f"{measured}{remark or f' (threshold {threshold:.1%})'}", *figures)


def _outside_a_regression(
    row: Row, figure: MetricSeries, night: int, slowdowns: Sequence[Slowdown]
) -> tuple[Verdict, str]:
    reading, following = figure.tracker.readings[night], figure.tracker.readings[night + 1 : night + 2]
    departure = (reading.value - reading.baseline) / reading.threshold
    if any(each.closed == figure.places[night] for each in slowdowns):
        return "improved", "; the regression is over"
    if reading.is_low and reading.weight == 1:
        if len(reading.runs) > 1:
            return "suspect", "; its runs are all slow, but too unlike to settle it"
        if not following or following[0].is_low:
            return "suspect", "; one run cannot tell a slow image from a slow node"
        if departure < -_FAR:
            return "suspect", "; it was not run again, and the next image is back at the level"
    if departure > _FAR or (reading.shift and reading.shift.kind == "rise"):
        return "improved", ""
    if len(reading.runs) > 1 and figure.gate.score(row) < reading.baseline - reading.threshold:
        return "steady", "; running it again did not confirm that"
    return "steady", ""


def _floor_findings(history: History, slowdowns: Sequence[Slowdown]) -> Iterator[tuple[Row, Finding]]:
    for place, build in enumerate(history.builds):
        for row in (row for row in build if row.below_floor):
            series = history.series_of(row)
            if found := next((each for each in slowdowns if each.series == series and each.holds(place)), None):
                good, bad = found.images
                yield row, Finding("regressed", found.sentence, last_good_image=good, first_bad_image=bad)
            elif all(each.below_floor for each in build if each.series == row.series and each.status == "ok"):
                yield row, Finding("suspect", str(row.below_floor))
