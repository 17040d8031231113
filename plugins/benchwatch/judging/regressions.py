"""A recipe's regressions. One image that slows several of its figures is one regression."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from benchwatch.analysis.changepoints import step_of
from benchwatch.analysis.shifts import SETTLING_NIGHTS
from benchwatch.judging.history import History, MetricSeries
from benchwatch.model.images import short_image
from benchwatch.model.row import TRAINING_POINT, Row, Series


@dataclass(frozen=True)
class Slowdown:
    """Of one figure, or below a floor. Its numbers are places among the history's builds."""

    series: Series
    figure: MetricSeries | None
    first: int
    confirmed: int
    closed: int | None
    last_good: Row | None
    first_bad: Row
    what: str
    clarity: float
    """Its size in margins of error."""
    baseline: float | None = None
    is_gradual: bool = False
    is_accepted: bool = False

    def holds(self, place: int) -> bool:
        return self.first <= place and (self.closed is None or place < self.closed)

    @property
    def images(self) -> tuple[str | None, str | None]:
        """The last good one and the first bad one."""
        return self.last_good.image if self.last_good else None, self.first_bad.image

    @property
    def sentence(self) -> str:
        good, bad = map(short_image, self.images)
        if self.is_gradual:
            return f"{self.what}, by a drift from about {good} on"
        return f"{self.what}; {f'last good {good}, ' if good else ''}first bad {bad}"


@dataclass
class Regression:
    history: History
    slowdowns: list[Slowdown]
    """In the order in which they were confirmed."""
    is_open: bool = True

    @property
    def confirmed(self) -> int:
        return self.slowdowns[0].confirmed

    @property
    def main(self) -> Slowdown:
        """The clearest of those that begin at the image with most evidence against it."""
        early = [each for each in self.slowdowns if each.first <= self.confirmed]
        votes = {each.first: sum(other.clarity**2 for other in early if other.first == each.first) for each in early}
        return max(early, key=lambda each: (votes[each.first], each.clarity))

    @property
    def closed(self) -> int | None:
        places = [each.closed for each in self.slowdowns]
        return None if None in places else max(place or 0 for place in places)

    @property
    def has_recovered(self) -> bool:
        return self.closed is not None and not any(each.is_accepted for each in self.slowdowns)

    @property
    def sentence(self) -> str:
        row = self.main.first_bad
        where = "" if row.point == TRAINING_POINT else f" at {row.point}"
        more = f" (with {len(self.slowdowns) - 1} more of its figures)" if self.slowdowns[1:] else ""
        return f"{row.subject}{where}: {self.main.sentence}{more}"

    def explains(self, slowdown: Slowdown) -> bool:
        """A faint figure is confirmed late and placed badly, so only a sharp new step is news."""
        if self.closed is not None and slowdown.first >= self.closed:
            return False
        is_sharp = slowdown.confirmed - slowdown.first < SETTLING_NIGHTS
        return slowdown.first <= self.confirmed + 1 or not is_sharp


def regressions_in(history: History) -> list[Regression]:
    slowdowns = [*(each for figure in history.figures.values() for each in _of_figure(figure)), *_of_floors(history)]
    found: list[Regression] = []
    for slowdown in sorted(slowdowns, key=lambda each: (each.confirmed, -each.clarity)):
        if same := [each for each in found if each.explains(slowdown)]:
            min(same, key=lambda each: abs(each.main.first - slowdown.first)).slowdowns.append(slowdown)
        else:
            found.append(Regression(history, [slowdown]))
    measured = _still_measured(history) if found else set()
    for regression in found:
        regression.is_open = any(each.closed is None and each.series in measured for each in regression.slowdowns)
    return found


def _still_measured(history: History) -> set[Series]:
    """An edit ends a series, and with it what was open there."""
    whole = [row for row in history.rows if row.fingerprint and not row.rerun_of and row.campaign != "bisect"]
    latest = max(whole, key=lambda row: row.recorded_at, default=None)
    points = {row.point for row in whole if latest and (row.image, row.date) == (latest.image, latest.date)}
    measured = sorted((row for row in whole if row.status == "ok" and row.point in points), key=lambda r: r.recorded_at)
    return set({row.point: history.series_of(row) for row in measured}.values())


def _of_figure(figure: MetricSeries) -> Iterator[Slowdown]:
    for drop in figure.tracker.drops:
        step = step_of(drop, figure.tracker)
        yield Slowdown(
            series=figure.series,
            figure=figure,
            first=figure.places[step.first],
            confirmed=figure.places[drop.confirmed],
            closed=None if drop.closed is None else figure.places[drop.closed],
            last_good=figure.nights[step.first - 1][0],
            first_bad=figure.nights[step.first][0],
            what=figure.gate.movement(step.before, step.after, step.margin),
            clarity=(step.before - step.after) / step.margin,
            baseline=step.before,
            is_gradual=step.is_gradual,
            is_accepted=drop.is_accepted,
        )


def _of_floors(history: History) -> Iterator[Slowdown]:
    """Like any slowdown, one below a floor takes two runs to confirm."""
    if not any(row.below_floor for row in history.rows):
        return
    by_series: dict[Series, dict[int, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for place, build in enumerate(history.builds):
        for row in (row for row in build if row.status == "ok"):
            by_series[history.series_of(row)][place].append(row)
    for series, nights in by_series.items():
        for is_below, stretch in groupby(nights.items(), key=lambda night: all(row.below_floor for row in night[1])):
            runs = [(place, row) for place, rows in stretch for row in rows]
            if not is_below or len(runs) < 2:
                continue
            (first, row), (confirmed, _), (last, _) = runs[0], runs[1], runs[-1]
            good = [rows[0] for place, rows in nights.items() if place < first]
            closed = next((place for place in nights if place > last), None)
            last_good = good[-1] if good else None
            yield Slowdown(series, None, first, confirmed, closed, last_good, row, str(row.below_floor), 0)
