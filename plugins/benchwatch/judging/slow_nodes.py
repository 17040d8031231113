"""Nodes on which several recipes ran slowly although their images were not slow."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from benchwatch.judging.history import History
from benchwatch.model.row import Row

_RECENT = dt.timedelta(days=14)


class SlowNode(NamedTuple):
    cluster: str | None
    name: str
    slow_runs: list[Row]
    """One row of each slow run, oldest first."""


class NodeRun(NamedTuple):
    row: Row
    is_slow: bool
    was_rerun: bool
    """Whether another run of its image was fast, rather than only the next image."""


def recent_runs(history: History) -> list[NodeRun]:
    runs, slow = (
        {row.run_id: row for row in history.rows if row.status == "ok"}.values(),
        dict(sorted(_slow_runs(history))),
    )
    latest = max((row.recorded_at for row in runs), default=None)
    recent = (row for row in runs if latest and row.node_names and row.recorded_at > latest - _RECENT)
    return [NodeRun(row, row.run_id in slow, slow.get(row.run_id, False)) for row in recent]


def slow_nodes(runs: Collection[NodeRun]) -> list[SlowNode]:
    slow = {run.row.run_id: run.was_rerun for run in runs if run.is_slow}
    today = max((run.row.recorded_at for run in runs), default=None)
    by_node: dict[tuple[str | None, str], list[Row]] = defaultdict(list)
    for row in sorted((run.row for run in runs), key=lambda row: row.recorded_at):
        for name in row.node_names if today and row.recorded_at > today - _RECENT else []:
            by_node[row.cluster, name].append(row)
    found = []
    for (cluster, name), own in by_node.items():
        slower = [row for row in own if row.run_id in slow]
        if len({row.recipe for row in slower}) < 2:
            continue
        # Without a rerun, one bad image that the next one mended looks the same.
        is_no_image = any(slow[row.run_id] for row in slower) or len({row.date for row in slower}) > 1
        # A sound node that shared a job with a slow one has fast runs too.
        if is_no_image and 2 * len(slower) > len(own[own.index(slower[0]) :]):
            found.append(SlowNode(cluster, name, slower))
    return found


def _slow_runs(history: History) -> Iterator[tuple[str, bool]]:
    for own in history.metric_series.values():
        readings = own.tracker.readings
        for night, reading in readings.items():
            rows = own.nights[night]
            was_rerun = len(rows) > 1
            possible = reading.value if was_rerun else readings.get(night + 1, reading).value
            for row in rows if not reading.was_lifted else ():
                if own.score(row) < min(reading.baseline, possible) - 2 * reading.threshold:
                    yield row.run_id, was_rerun
