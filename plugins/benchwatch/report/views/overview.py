"""The first screen: what needs attention, and then every recipe."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from benchwatch.analysis.gates import GATES, Gate, gates_of
from benchwatch.judging.builds import in_image_order
from benchwatch.model.images import short_image
from benchwatch.model.row import NO_NEW_IMAGE, Row
from benchwatch.results.query import Query
from benchwatch.results.store import ResultStore

DAYS = 30
_COLUMNS = {
    *("image", "image_digest", "track", "built_at", "rerun_of", "campaign", "quarantined", "fingerprint", "reason"),
    *("verdict", "verdict_detail", "verdict_metric", "change", "run_missed_slo", "slo_detail", "is_best"),
    *("cluster", "model", "kind", *(gate.metric for gate in GATES)),
}
STATUSES = (
    "regressed",
    "failed",
    "SLO missed",
    "suspect",
    "silent",
    "improved",
    "steady",
    "no baseline",
    "trials only",
)
_URGENT = STATUSES[:5]


class Concern(NamedTuple):
    status: str
    sentence: str
    row: Row | None = None


@dataclass(frozen=True)
class Line:
    """Of one recipe and track."""

    recipe: str
    track: str | None
    concerns: list[Concern]
    newest: Row | None = None
    measured: Row | None = None
    """The newest with a figure, at the point that speaks for the recipe."""
    gate: Gate | None = None
    values: Sequence[float] = ()

    @property
    def status(self) -> str:
        if self.concerns:
            return self.concerns[0].status
        if self.newest and self.newest.trial:
            return "trials only"
        return ((self.measured and self.measured.verdict) or "no_baseline").replace("_", " ")

    @property
    def is_quarantined(self) -> bool:
        return bool(self.newest and self.newest.quarantined)


@dataclass(frozen=True)
class Overview:
    since: dt.date
    until: dt.date
    lines: list[Line]

    @property
    def attention(self) -> list[tuple[Line, Concern]]:
        found = [(line, concern) for line in self.lines if not line.is_quarantined for concern in line.concerns]
        return sorted(found, key=lambda each: _URGENT.index(each[1].status))

    def choices(self, column: str) -> list[str]:
        return sorted({value for line in self.lines if (value := line.newest and getattr(line.newest, column))})


def overview(store: ResultStore, today: dt.date, is_nightly: Mapping[str, bool]) -> Overview:
    """`is_nightly` is by the site's recipes' names. A store whose rows are all older shows its last days."""
    until = today
    rows = store.select(Query(since=today - dt.timedelta(DAYS), columns=_COLUMNS))
    if not rows and (newest := store.newest_date()):
        rows, until = store.select(Query(since=newest - dt.timedelta(DAYS), columns=_COLUMNS)), newest
    by_subject = defaultdict(list)
    for row in rows:
        if row.campaign != "profile":
            by_subject[row.recipe, row.track].append(row)
    lines = [_line(own, today, is_nightly) for own in by_subject.values()]
    for name in {name for name in is_nightly if is_nightly[name]} - {line.recipe for line in lines} if rows else ():
        lines.append(Line(name, None, [Concern("silent", f"It is nightly, and has no run in these {DAYS} days.")]))
    return Overview(until - dt.timedelta(DAYS), until, sorted(lines, key=lambda line: (line.recipe, line.track or "")))


def _line(rows: Sequence[Row], today: dt.date, is_nightly: Mapping[str, bool]) -> Line:
    published = [row for row in rows if row.is_in_a_series]
    builds = in_image_order(published or rows)
    measured = [own for build in builds if (own := [row for row in build if gates_of(row)])]
    concerns = [*_concerns(builds, measured), *_silence(published, today, is_nightly)] if published else []
    concerns.sort(key=lambda each: _URGENT.index(each.status))
    if not measured:
        return Line(rows[0].recipe, rows[0].track, concerns, builds[-1][-1])
    speaker = _speaker(measured[-1])
    gate = next((each for each in gates_of(speaker) if each.metric == speaker.verdict_metric), gates_of(speaker)[0])
    nights = ([row for row in build if row.series == speaker.series and gate in gates_of(row)] for build in measured)
    values = [night[-1].metrics[gate.metric] for night in nights if night]
    return Line(speaker.recipe, speaker.track, concerns, builds[-1][-1], speaker, gate, values)


def _speaker(build: Sequence[Row]) -> Row:
    """The worst point, else the best one; of several runs the last."""
    return max(reversed(build), key=lambda row: (row.verdict == "regressed", row.is_regression, bool(row.is_best)))


def _concerns(builds: Sequence[list[Row]], measured: Sequence[list[Row]]) -> Iterator[Concern]:
    if measured and (row := _speaker(measured[-1])).is_regression:
        yield Concern(str(row.verdict), row.verdict_detail or "", row)
    tried = [row for build in builds for row in build if row.status != "not_run" and row.campaign != "bisect"]
    last_run = [row for row in tried if row.run_id == tried[-1].run_id]
    for row in [row for row in last_run if row.has_failed][:1]:
        yield Concern(
            "failed", f"{short_image(row.image)}: {(row.reason or '').partition(chr(10))[0]}".lstrip(": "), row
        )
    for row in [row for row in last_run if row.run_missed_slo and row.slo_detail][:1]:
        yield Concern("SLO missed", f"At {row.point}: {row.slo_detail}", row)


def _silence(rows: Sequence[Row], today: dt.date, is_nightly: Mapping[str, bool]) -> Iterator[Concern]:
    """For longer than it has ever been between two of its nights, and the night that may be under way."""
    nightly = [row for row in rows if row.campaign == "nightly"]
    if not nightly or not is_nightly.get(rows[0].recipe, True):
        return
    dates = sorted({row.date for row in nightly if row.status != "not_run"})
    usual = max(((after - before).days for before, after in pairwise(dates)), default=7)
    last = max(nightly, key=lambda row: row.date)
    if not dates or (today - dates[-1]).days > usual + 1:
        since = f"Its last run was on {dates[-1]}." if dates else f"It has not run in these {DAYS} days."
        why = f" On {last.date}: {last.reason or NO_NEW_IMAGE}" if last.status == "not_run" else ""
        yield Concern("silent", since + why)
