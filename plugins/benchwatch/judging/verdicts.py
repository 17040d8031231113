"""Each row's verdict, from the history of its recipe."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from benchwatch.analysis.tracker import MIN_BASELINE
from benchwatch.judging.builds import in_image_order
from benchwatch.judging.history import History
from benchwatch.judging.regressions import Regression, Slowdown, regressions_in
from benchwatch.judging.series import MetricSeries
from benchwatch.model.row import Row, Verdict

_WORST_FIRST = ("regressed", "suspect", "improved", "steady", "no_baseline")
_FAR = 2  # thresholds


class Finding(NamedTuple):
    """The verdict on one of a row's metrics."""

    verdict: Verdict
    verdict_detail: str
    verdict_metric: str | None = None
    baseline: float | None = None
    change: float | None = None
    threshold: float | None = None
    last_good_image: str | None = None
    first_bad_image: str | None = None


def with_findings(row: Row, findings: Iterable[Finding]) -> Row:
    """Give the row its worst finding: a gain in one metric does not excuse a loss in another.

    The very same row is returned if it has that verdict already.
    """
    worst = min(findings, key=lambda each: (_WORST_FIRST.index(each.verdict), -abs(each.change or 0)), default=None)
    verdict = worst._asdict() if worst else dict.fromkeys(Finding._fields)
    return row if all(getattr(row, name) == value for name, value in verdict.items()) else row.with_(**verdict)


def judged(history: History, regressions: Sequence[Regression]) -> list[Row]:
    """Return the history's rows with their verdicts."""
    slowdowns = sorted((each for regression in regressions for each in regression.slowdowns), key=lambda s: s.first)
    findings: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for own in sorted(history.metric_series.values(), key=lambda each: each.metric.name):
        falls = [each for each in slowdowns if (each.series, each.metric) == (own.series, own.metric)]
        for night in own.tracker.readings:
            for row in filter(own.metric.is_judged_in, own.nights[night]):
                findings[row.key].append(_finding(row, own, night, falls, history))
    for row, finding in _limit_findings(history, [each for each in slowdowns if each.metric is None]):
        findings[row.key].append(finding)
    return [with_findings(row, findings[row.key]) for row in history.rows]


def judged_trials(trials: Iterable[Row], history: History) -> list[Row]:
    """Judge each image's trials as if they had been published next after the images that are no newer."""
    result = []
    for night in in_image_order(trials):
        order = in_image_order([*history.rows, *night])
        at = next(place for place, build in enumerate(order) if any(row.trial for row in build))
        earlier = [own for build in order[: at + 1] if (own := [row for row in build if not row.trial])]
        then = history.with_builds([*earlier, night])
        result += [row for row in judged(then, regressions_in(then)) if row.trial]
    return result


def doubtful(history: History, rows: Iterable[Row]) -> list[Row]:
    """Return those of the judged `rows` that rest on one run, which another run could overturn."""
    newest = {
        row.key
        for own in history.metric_series.values()
        if own.tracker.readings and own.tracker.latest.wants_a_rerun and own.tracker.latest.shift
        for row in filter(own.metric.is_judged_in, own.nights[own.tracker.nights - 1])
    }
    results = {row.key: (place, row.series) for place, row in history.placed_rows() if row.status == "ok"}
    runs = Counter(results.values())
    alone = (row for row in rows if row.key in results and runs[results[row.key]] == 1)
    return [row for row in alone if row.verdict == "suspect" or row.key in newest]


def _finding(row: Row, own: MetricSeries, night: int, slowdowns: Sequence[Slowdown], history: History) -> Finding:
    scale, reading, place, score = own.scale, own.tracker.readings[night], own.places[night], own.score(row)
    slowdown = next((each for each in reversed(slowdowns) if each.holds(place)), None)
    if not reading.noise and not slowdown:
        return Finding("no_baseline", f"{night} of the {MIN_BASELINE} earlier images that a verdict needs")
    baseline = reading.baseline if slowdown is None or slowdown.baseline is None else slowdown.baseline
    threshold = scale.share(baseline, reading.threshold) if reading.noise else None
    numbers = scale.metric, scale.value(baseline), scale.change(baseline, score), threshold
    if slowdown:
        return Finding("regressed", slowdown.sentence, *numbers, *slowdown.images)
    measured = (
        f"{scale.title} {scale.written(score)} is {scale.written_change(baseline, score)} "
        f"against its level of {scale.written(baseline)}"
    )
    if acceptance := history.accepted.get(place):
        return Finding("steady", f"{measured}; accepted by {acceptance.accepted_by}: {acceptance.why}", *numbers)
    verdict, remark = _outside_a_regression(score, own, night, slowdowns)
    return Finding(verdict, measured + (remark or (f" (threshold {threshold:.1%})" if threshold else "")), *numbers)


def _outside_a_regression(
    score: float, own: MetricSeries, night: int, slowdowns: Sequence[Slowdown]
) -> tuple[Verdict, str]:
    reading, following = own.tracker.readings[night], own.tracker.readings.get(night + 1)
    departure = (reading.value - reading.baseline) / reading.threshold
    if any(each.closed == own.places[night] for each in slowdowns):
        return "improved", "; the regression is over"
    if reading.is_low and reading.weight == 1:
        if len(reading.runs) > 1:
            return "suspect", "; all runs were slow, but they vary too much to confirm a regression"
        if not following or following.is_low:
            return "suspect", "; one run cannot tell a slow image from a slow node"
        if departure < -_FAR:
            return "suspect", "; it was not run again, and the next image is back at the level"
    if departure > _FAR or (reading.shift and reading.shift.kind == "rise"):
        return "improved", ""
    if len(reading.runs) > 1 and score < reading.baseline - reading.threshold:
        return "steady", "; running it again did not confirm that"
    return "steady", ""


def _limit_findings(history: History, breaches: Sequence[Slowdown]) -> Iterator[tuple[Row, Finding]]:
    for place, row in ((place, row) for place, row in history.placed_rows() if row.below_floor):
        series, others = history.series_of(row), history.rows_between(place, place + 1)
        runs = [each for each in others if each.series == row.series and each.status == "ok"]
        lasting = {each.limited: each for each in breaches if each.series == series and each.holds(place)}
        for name, sentence in row.missed_limits.items():
            if found := lasting.get(name):
                good, bad = found.images
                yield row, Finding("regressed", found.sentence, name, last_good_image=good, first_bad_image=bad)
            elif all(name in each.missed_limits for each in runs):
                yield row, Finding("suspect", sentence, name)
