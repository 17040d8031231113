"""A recipe's regressions. One image that worsens several of its points or metrics is one regression."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchwatch.analysis.changepoints import step_of
from benchwatch.analysis.shifts import SETTLING_NIGHTS
from benchwatch.judging.history import RECENT_BUILDS, History
from benchwatch.judging.series import LimitSeries, MetricId, MetricSeries
from benchwatch.model.images import short_image
from benchwatch.model.row import Row, Series, at_point

SlowdownKey = tuple[Series, MetricId | str, int]


@dataclass(frozen=True)
class Slowdown:
    """A fall of one metric in one series, or a breach of its limits. Its numbers are places among the builds."""

    series: Series
    metric: MetricId | None
    """The metric that fell. It is None for a breach, which has `limited` instead."""
    first: int
    confirmed: int
    closed: int | None
    last_good_image: str | None
    first_bad: Row
    closing_row: Row | None
    what: str
    last_judged: int
    """The last build that could have shown whether it lasts."""
    limited: str = ""
    is_waived: bool = False
    clarity: float = 0
    """Its size in margins of error."""
    baseline: float | None = None
    is_gradual: bool = False
    is_accepted: bool = False
    is_final: bool = True
    """Whether further builds at the same level leave its description as it is."""

    @property
    def key(self) -> SlowdownKey:
        return self.series, self.metric or self.limited, self.confirmed

    @property
    def metric_name(self) -> str:
        return self.metric.name if self.metric else self.limited

    def holds(self, place: int) -> bool:
        return self.first <= place and (self.closed is None or place < self.closed)

    @property
    def images(self) -> tuple[str | None, str | None]:
        """The last good image and the first bad one."""
        return self.last_good_image, self.first_bad.image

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
    """They are in the order in which they were confirmed."""

    @property
    def confirmed(self) -> int:
        return self.slowdowns[0].confirmed

    @property
    def main(self) -> Slowdown:
        """The clearest of the slowdowns that begin at the image with most evidence against it."""
        early = [each for each in self.slowdowns if each.first <= self.confirmed]
        votes = {each.first: sum(other.clarity**2 for other in early if other.first == each.first) for each in early}
        return max(early, key=lambda each: (votes[each.first], each.clarity))

    @property
    def closed(self) -> int | None:
        places = [each.closed for each in self.slowdowns]
        return None if None in places else max(place or 0 for place in places)

    @property
    def closing_row(self) -> Row | None:
        closed = self.closed
        return None if closed is None else next(each.closing_row for each in self.slowdowns if each.closed == closed)

    @property
    def lasting(self) -> list[Slowdown]:
        """The slowdowns that go on, in a series and a metric that the recipe still judges."""
        current = self.history.current_rows
        unclosed = (each for each in self.slowdowns if each.closed is None and each.series in current)
        return [each for each in unclosed if each.metric is None or each.metric.is_judged_in(current[each.series])]

    @property
    def is_open(self) -> bool:
        return bool(self.lasting)

    @property
    def has_recovered(self) -> bool:
        return self.closed is not None and not any(each.is_accepted or each.is_waived for each in self.slowdowns)

    @property
    def lead(self) -> Slowdown:
        """The slowdown to show: the main one, unless that is over and others go on."""
        main, lasting = self.main, self.lasting
        return main if not lasting or main in lasting else max(lasting, key=lambda each: each.clarity)

    @property
    def sentence(self) -> str:
        lead, others = self.lead, len(self.lasting or self.slowdowns) - 1
        more = f" (and {others} more among its points and metrics)" if others else ""
        return f"{lead.first_bad.subject}{at_point(lead.first_bad.point)}: {lead.sentence}{more}"

    def explains(self, slowdown: Slowdown) -> bool:
        """Return whether a slowdown that was confirmed later is part of this regression.

        A faint slowdown is confirmed late and placed badly, so while this one lasts, only a sharp new step is not.
        """
        end = max(each.last_judged + 1 if each.closed is None else each.closed for each in self.slowdowns)
        if slowdown.first >= end:
            return False
        is_sharp = slowdown.confirmed - slowdown.first < SETTLING_NIGHTS
        return slowdown.first <= self.confirmed + 1 or not is_sharp


def regressions_in(history: History) -> list[Regression]:
    """Return the history's regressions, without those that were over within its past."""
    slowdowns = [each for own in history.metric_series.values() for each in _drops_in(own, history.length)]
    slowdowns += [each for own in history.limit_series.values() for each in _breaches_in(own)]
    found: list[Regression] = []
    for slowdown in sorted(slowdowns, key=lambda each: (each.confirmed, -each.clarity, str(each.key))):
        if same := [each for each in found if each.explains(slowdown)]:
            min(same, key=lambda each: abs(each.main.first - slowdown.first)).slowdowns.append(slowdown)
        else:
            found.append(Regression(history, [slowdown]))
    return found


def _drops_in(own: MetricSeries, history_length: int) -> Iterator[Slowdown]:
    for drop in own.tracker.drops:
        step = step_of(drop, own.tracker)
        yield Slowdown(
            series=own.series,
            metric=own.metric,
            first=own.places[step.first],
            confirmed=own.places[drop.confirmed],
            closed=None if drop.closed is None else own.places[drop.closed],
            last_good_image=own.nights[step.first - 1][0].image,
            first_bad=own.nights[step.first][0],
            closing_row=None if drop.closed is None else own.nights[drop.closed][0],
            what=own.scale.movement(step.before, step.after, step.margin),
            last_judged=own.last_judged,
            clarity=(step.before - step.after) / step.margin,
            baseline=step.before,
            is_gradual=step.is_gradual,
            is_accepted=drop.is_accepted,
            is_final=step.is_final or own.last_measured < history_length - RECENT_BUILDS,
        )


def _breaches_in(own: LimitSeries) -> Iterator[Slowdown]:
    for each in own.breaches:
        if each.confirmed is not None:
            yield Slowdown(
                series=own.series,
                metric=None,
                limited=each.metric,
                first=each.first,
                confirmed=each.confirmed,
                closed=each.closed,
                last_good_image=each.last_good_image,
                first_bad=each.first_bad,
                closing_row=each.closing_row,
                what=each.first_bad.missed_limits[each.metric],
                last_judged=own.last_measured,
                is_waived=each.is_waived,
            )
