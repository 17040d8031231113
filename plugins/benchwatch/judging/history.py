"""The published rows of one recipe and track, replayed build by build."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from benchwatch.analysis.scales import Scale, sample_of, scale_for
from benchwatch.analysis.tracker import Tracker
from benchwatch.judging.builds import in_image_order
from benchwatch.judging.series import LimitSeries, MetricId, MetricSeries
from benchwatch.model.metrics import DEFAULT_MIN_CHANGE, MetricSpec
from benchwatch.model.row import Acceptance, Row, Series

RECENT_BUILDS = 20
"""A checkpoint keeps the rows of this many builds, which covers a rerun, a late run and the sharpening of a step."""


class ReplayNeededError(LookupError):
    """New rows change the part of a history that is no longer kept, so it must be replayed from its start."""


@dataclass
class Past:
    """All that a history needs to know of its first builds, in order to go on without their rows."""

    builds: int = 0
    metric_series: list[MetricSeries] = field(default_factory=list)
    limit_series: list[LimitSeries] = field(default_factory=list)
    joins: list[tuple[Series, Series]] = field(default_factory=list)
    series: set[Series] = field(default_factory=set)
    """Every series that has a result among those builds."""
    landmarks: list[list[Row]] = field(default_factory=list)
    """The few older runs that a status or a digest can still ask for, such as the last good one, by build."""


class History:
    def __init__(
        self,
        builds: Sequence[list[Row]],
        acceptances: Sequence[Acceptance] = (),
        past: Past | None = None,
        tracked: Mapping[MetricId, MetricSpec] | None = None,
        scales: Mapping[tuple[Series, MetricId], Scale] | None = None,
    ) -> None:
        """`builds` holds the rows of each build after the `past`, oldest first.

        The metrics that are followed are those that any row judges, unless `tracked` names others. Their values
        decide their scales, unless `scales` gives them.
        """
        self.builds, self.acceptances, self._scales = builds, acceptances, scales or {}
        self.rows = [row for build in builds for row in build]
        carried = {each.run_id for each in acceptances if each.carry_over}
        self.past = past or Past(joins=_joins(self.rows, carried))
        self._joined = dict(self.past.joins)
        self.known_builds = [*self.past.landmarks, *builds]
        self.tracked = _tracked_by(self.known_rows) if tracked is None else tracked
        self.metric_series = {(each.series, each.metric): each.copy() for each in self.past.metric_series}
        self.limit_series = {each.series: each.copy() for each in self.past.limit_series}
        by_run = {each.run_id: each for each in acceptances if not each.carry_over}
        self.accepted = {place: by_run[row.run_id] for place, row in self.placed_rows() if row.run_id in by_run}
        self._replay()

    @cached_property
    def known_rows(self) -> list[Row]:
        """The rows and the past's landmarks, in the order in which they were recorded."""
        return sorted((row for build in self.known_builds for row in build), key=lambda row: row.recording_order)

    @property
    def length(self) -> int:
        """The number of builds, those of the past included."""
        return self.past.builds + len(self.builds)

    def placed_rows(self) -> Iterator[tuple[int, Row]]:
        return ((place, row) for place, build in enumerate(self.builds, self.past.builds) for row in build)

    def rows_between(self, first: int, end: int) -> list[Row]:
        """Return the rows of the builds from `first` up to `end`, without those of the past."""
        start, stop = (max(0, place - self.past.builds) for place in (first, end))
        return [row for build in self.builds[start:stop] for row in build]

    def series_of(self, row: Row) -> Series:
        series = row.series
        while series in self._joined:
            series = self._joined[series]
        return series

    def metric_series_of(self, row: Row, metric: str) -> MetricSeries | None:
        return self.metric_series.get((self.series_of(row), MetricId(metric, row.spec_of(metric).source)))

    def with_builds(self, builds: Sequence[list[Row]]) -> "History":
        """Return the history of other builds after the same past, whose series are joined as they are here."""
        return History(builds, self.acceptances, self.past)

    @cached_property
    def current_rows(self) -> dict[Series, Row]:
        """The newest build's result in each series that the recipe still measures. An edit ends a series."""
        rows = (row for build in self.known_builds for row in build)
        whole = [row for row in rows if row.fingerprint and not row.rerun_of and row.campaign != "bisect"]
        # A launched run has all of the recipe's points, but an ingested file may hold any of them.
        last_launched = next((row.run_id for row in reversed(whole) if row.was_launched), None)
        since = next((at for at, row in enumerate(whole) if row.run_id == last_launched), 0)
        points = {row.point for row in whole[since:] if row.run_id == last_launched or not row.was_launched}
        by_point = {row.point: row for row in whole if row.status == "ok" and row.point in points}
        return {self.series_of(row): row for row in by_point.values()}

    def _replay(self) -> None:
        nights: dict[tuple[Series, MetricId], dict[int, list[Row]]] = defaultdict(lambda: defaultdict(list))
        results: dict[tuple[Series, int], list[Row]] = defaultdict(list)
        judged: dict[int, set[tuple[Series, MetricId]]] = defaultdict(set)
        for place, row in ((place, row) for place, row in self.placed_rows() if row.status == "ok"):
            series = self.series_of(row)
            results[series, place].append(row)
            for metric in (metric for metric in self.tracked if metric.is_in(row)):
                nights[series, metric][place].append(row)
                if metric.is_judged_in(row):
                    judged[place].add((series, metric))
        for (series, place), rows in results.items():
            if series not in self.limit_series:
                self.limit_series[series] = LimitSeries(series)
            self.limit_series[series].take(place, rows)
        for key, by_place in nights.items():
            values = [row.metrics[key[1].name] for rows in by_place.values() for row in rows]
            own = self._series_for(*key, values)
            for place, rows in by_place.items():
                self._add_night(own, place, rows, breadth=len(judged[place]), is_judged=key in judged[place])

    def _add_night(self, own: MetricSeries, place: int, rows: list[Row], *, breadth: int, is_judged: bool) -> None:
        tracker = own.tracker
        if (is_judged and own.is_dormant) or (tracker.nights and not tracker.level):
            raise ReplayNeededError
        own.nights[tracker.nights], own.places[tracker.nights] = rows, place
        own.last_measured, own.last_judged = place, place if is_judged else own.last_judged
        # A metric that is judged only from today gets its baseline from earlier nights, but no incident.
        tracker.take(tracker.read([own.score(row) for row in rows], breadth or 1), may_alarm=is_judged)
        if place in self.accepted:
            tracker.accept()

    def _series_for(self, series: Series, metric: MetricId, values: Sequence[float]) -> MetricSeries:
        spec, own = self.tracked[metric], self.metric_series.get((series, metric))
        scale = self._scales.get((series, metric)) or scale_for(metric.name, spec, values, own.sample if own else ())
        if own is None:
            own = MetricSeries(series, metric, scale, Tracker(spec.min_change or DEFAULT_MIN_CHANGE))
            self.metric_series[series, metric] = own
        elif own.scale != scale:
            raise ReplayNeededError
        own.sample = sample_of(values, own.sample)
        return own


def _tracked_by(rows: Sequence[Row]) -> dict[MetricId, MetricSpec]:
    """Return the latest spec of each metric that was ever judged, so that a raised `min_change` quietens the past."""
    default = next((row.min_change for row in reversed(rows) if row.min_change), DEFAULT_MIN_CHANGE)
    latest = {MetricId(name, spec.source): spec for row in rows for name, spec in row.judged_specs.items()}
    return {
        metric: spec.with_(min_change=spec.min_change or default, at_least=None, at_most=None)
        for metric, spec in sorted(latest.items(), key=lambda item: (item[0].name, item[0].source or ""))
    }


def earlier_series(rows: Iterable[Row]) -> dict[Series, Row]:
    """For each series that took over from another at its point, return the last row of that other."""
    earlier: dict[Series, Row] = {}
    latest: dict[str, Row] = {}
    seen = set()
    for row in sorted((row for row in rows if row.status == "ok"), key=lambda row: row.recording_order):
        if row.series not in seen and row.point in latest:
            earlier[row.series] = latest[row.point]
        seen.add(row.series)
        latest[row.point] = row
    return earlier


def _joins(rows: Sequence[Row], run_ids: Collection[str]) -> list[tuple[Series, Series]]:
    earlier = earlier_series(rows) if run_ids else {}
    return [(row.series, earlier[row.series].series) for row in rows if row.run_id in run_ids and row.series in earlier]


def by_subject(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Return the rows that are in a series by their recipe and track, in the order in which they were recorded."""
    grouped = defaultdict(list)
    for row in sorted((row for row in rows if row.is_in_a_series), key=lambda row: row.recording_order):
        grouped[row.subject].append(row)
    return grouped


def histories_of(rows: Iterable[Row], acceptances: Sequence[Acceptance] = ()) -> dict[str, History]:
    """Replay the rows, and return the histories by `Row.subject`."""
    return {subject: History(in_image_order(own), acceptances) for subject, own in by_subject(rows).items()}
