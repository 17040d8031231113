"""What a run will take, from what its recipe took before."""

from collections import defaultdict, deque
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from benchwatch.model.row import Row
from benchwatch.model.run import Run

_LATEST = 5


class Cost(NamedTuple):
    seconds: float
    gpu_hours: float
    is_known: bool
    """If it is not known, the cost is the most that the recipe's timeout allows."""


def seconds_of(row: Row) -> float:
    if row.gpus and row.gpu_hours:
        return row.gpu_hours * 3600 / row.gpus
    return (row.ended_at - row.started_at).total_seconds() if row.started_at and row.ended_at else 0


def cheapest_first(row: Row) -> tuple[float, float]:
    """Return a sort key for what the row's run took: its GPU-hours, and then its time."""
    return row.gpu_hours or 0, seconds_of(row)


class Costs:
    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._seconds: dict[tuple[str, str], deque[float]] = defaultdict(lambda: deque(maxlen=_LATEST))
        self.learn(rows)

    def learn(self, rows: Iterable[Row]) -> None:
        """Take in the durations of earlier runs. All rows of one recipe must be given in one call."""
        for row in sorted(rows, key=lambda row: row.recorded_at):
            if row.status == "ok" and (seconds := seconds_of(row)):
                self._seconds[row.recipe, row.point].append(seconds)

    def of(self, run: Run) -> Cost:
        recipe = run.recipe
        earlier = [self._seconds[recipe.name, point] for point in run.point_names]
        seconds = min(recipe.timeout, sum(map(median, earlier))) if all(earlier) else recipe.timeout
        return Cost(seconds, seconds * (recipe.gpus or 0) / 3600, all(earlier))
