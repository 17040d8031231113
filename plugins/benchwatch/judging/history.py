"""The published rows of one recipe and track, replayed image by image."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from benchwatch.analysis.gates import GATES, Gate, gates_of
from benchwatch.analysis.tracker import Tracker
from benchwatch.judging.builds import in_image_order
from benchwatch.model.recipe import Judge
from benchwatch.model.row import Acceptance, Row, Series


@dataclass
class MetricSeries:
    """One metric of one series."""

    series: Series
    gate: Gate
    tracker: Tracker
    nights: list[list[Row]] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """Each night's place among the history's builds."""


class History:
    def __init__(
        self,
        builds: Sequence[list[Row]],
        acceptances: Sequence[Acceptance] = (),
        joined_as: "History | None" = None,
        gates: Sequence[Gate] = GATES,
    ) -> None:
        """`builds` holds each image's rows, oldest image first. A part of a history is `joined_as` the whole."""
        self.builds, self.acceptances, self._gates = builds, acceptances, gates
        self.rows = [row for build in builds for row in build]
        carried = {each.run_id for each in acceptances if each.carry_over}
        self._joined: dict[Series, Series] = joined_as._joined if joined_as else _joins(self.rows, carried)
        self.figures: dict[tuple[Series, Gate], MetricSeries] = {}
        self.accepted: dict[int, Acceptance] = {}
        # The recipe's present setting, so that raising it also quietens what is open.
        stated = [row for row in self.rows if row.min_change]
        self.min_change = (stated and max(stated, key=lambda row: row.recorded_at).min_change) or Judge().min_change
        words = {each.run_id: each for each in acceptances if not each.carry_over}
        for place, build in enumerate(builds):
            for row in (row for row in build if row.run_id in words):
                self.accepted[place] = words[row.run_id]
            self._replay(place, build)

    def series_of(self, row: Row) -> Series:
        series = row.series
        while series in self._joined:
            series = self._joined[series]
        return series

    def until(self, place: int) -> "History":
        return History(self.builds[: place + 1], self.acceptances, joined_as=self)

    def _replay(self, place: int, build: list[Row]) -> None:
        nights: dict[tuple[Series, Gate], list[Row]] = defaultdict(list)
        for row in build:
            for gate in gates_of(row, self._gates):
                nights[self.series_of(row), gate].append(row)
        for (series, gate), rows in nights.items():
            if (series, gate) not in self.figures:
                self.figures[series, gate] = MetricSeries(series, gate, Tracker(self.min_change))
            figure = self.figures[series, gate]
            figure.nights.append(rows)
            figure.places.append(place)
            figure.tracker.take(figure.tracker.read([gate.score(row) for row in rows], breadth=len(nights)))
            if place in self.accepted:
                figure.tracker.accept()


def earlier_series(rows: Iterable[Row]) -> dict[Series, Row]:
    """For each series that took over from another at its point, the last row of that other."""
    earlier: dict[Series, Row] = {}
    latest: dict[str, Row] = {}
    seen = set()
    for row in sorted((row for row in rows if row.status == "ok"), key=lambda row: row.recorded_at):
        if row.series not in seen and row.point in latest:
            earlier[row.series] = latest[row.point]
        seen.add(row.series)
        latest[row.point] = row
    return earlier


def _joins(rows: Sequence[Row], run_ids: Collection[str]) -> dict[Series, Series]:
    earlier = earlier_series(rows) if run_ids else {}
    return {row.series: earlier[row.series].series for row in rows if row.run_id in run_ids and row.series in earlier}


def histories_of(rows: Iterable[Row], acceptances: Sequence[Acceptance] = ()) -> dict[str, History]:
    """By `Row.subject`."""
    grouped = defaultdict(list)
    for row in (row for row in rows if row.is_in_a_series):
        grouped[row.subject].append(row)
    return {subject: History(in_image_order(own), acceptances) for subject, own in grouped.items()}
