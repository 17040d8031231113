"""What is followed from build to build: each judged metric of a series, and the series' limits."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from benchwatch.analysis.scales import Scale
from benchwatch.analysis.tracker import Tracker
from benchwatch.model.row import Row, Series


class MetricId(NamedTuple):
    """A metric's history starts anew when the recipe reads it from another source."""

    name: str
    source: str | None = None

    def is_in(self, row: Row) -> bool:
        return self.name in row.metrics and row.spec_of(self.name).source == self.source

    def is_judged_in(self, row: Row) -> bool:
        spec = row.judged_specs.get(self.name)
        return spec is not None and spec.source == self.source


@dataclass
class MetricSeries:
    """One metric of one series. A night is one build that has a value, and the mappings are by night."""

    series: Series
    metric: MetricId
    scale: Scale
    tracker: Tracker
    sample: list[float] = field(default_factory=list)
    """The values that decide its scale."""
    nights: dict[int, list[Row]] = field(default_factory=dict)
    places: dict[int, int] = field(default_factory=dict)
    """Each night's place among the history's builds."""

    def score(self, row: Row) -> float:
        return self.scale.score(row.metrics[self.metric.name])

    def copy(self) -> "MetricSeries":
        return replace(self, tracker=self.tracker.copy(), nights=dict(self.nights), places=dict(self.places))


@dataclass
class Breach:
    """Consecutive builds whose runs all missed a limit or a floor. Its numbers are places among the builds."""

    first: int
    first_bad: Row
    last_good_image: str | None
    confirmed: int | None = None
    """Like any regression, it takes two runs to confirm."""
    closed: int | None = None
    closing_row: Row | None = None


@dataclass
class LimitSeries:
    """Whether one series keeps its limits."""

    series: Series
    last_good_image: str | None = None
    breaches: list[Breach] = field(default_factory=list)

    def take(self, place: int, rows: list[Row]) -> None:
        breach = next((each for each in self.breaches if each.closed is None), None)
        if not all(row.below_floor for row in rows):
            self.last_good_image = rows[0].image
            if breach and breach.confirmed is None:
                self.breaches.remove(breach)
            elif breach:
                breach.closed, breach.closing_row = place, rows[0]
        elif breach is None:
            self.breaches.append(Breach(place, rows[0], self.last_good_image, place if rows[1:] else None))
        elif breach.confirmed is None:
            breach.confirmed = place

    def copy(self) -> "LimitSeries":
        return replace(self, breaches=[copy(breach) for breach in self.breaches])
