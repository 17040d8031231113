"""Searches for the highest concurrency that meets the latency targets.

Deploying a server costs more than measuring a point, so each round asks for several concurrencies.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

_CLOSE_ENOUGH = 1.1
_MOST_GROWTH = 16
_AROUND = (0.96, 1.04)


class Reading(NamedTuple):
    latency_ratio: float | None
    """The latency as a fraction of its target, or None if the server or the load failed."""
    requests_per_s: float = 0

    @property
    def is_within(self) -> bool:
        return self.latency_ratio is not None and self.latency_ratio <= 1


@dataclass(frozen=True)
class Search:
    readings: Mapping[int, Reading]
    """What has been measured so far, by concurrency."""
    ceiling: int
    first_guess: int

    @property
    def over(self) -> int | None:
        """The lowest concurrency that missed the targets, if any did."""
        return min((level for level, reading in self.readings.items() if not reading.is_within), default=None)

    @property
    def within(self) -> list[int]:
        """The concurrencies that met the targets. One that passed above a failed one was lucky, and is left out."""
        return sorted(level for level in self.readings if level < (self.over or math.inf) and level <= self.ceiling)

    @property
    def best(self) -> int | None:
        """The concurrency with the most throughput among those that met the targets."""
        return max(self.within, key=lambda level: self.readings[level].requests_per_s, default=None)

    @property
    def _top(self) -> int:
        """The highest concurrency that could still meet the targets."""
        return min(self.ceiling, (self.over or self.ceiling + 1) - 1)

    @property
    def most_requests_per_s(self) -> float:
        """An upper bound on the throughput that the search could still find, as more load makes no request faster."""
        if not self.within:
            return math.inf
        return self.readings[self.within[-1]].requests_per_s * self._top / self.within[-1]

    def next(self) -> list[int]:
        """Return the concurrencies to measure next, or an empty list if the search is over.

        The lowest comes first, so that a server which dies loses only the levels that were too high anyway.
        """
        if not self.within:
            return sorted({1, min(self.first_guess, self._top)}) if self._top else []
        low = self.within[-1]
        if self._top <= low * _CLOSE_ENOUGH:
            return []
        estimate = self._estimate(low)
        if estimate is None:
            levels = [low * (self._top / low) ** share for share in (0.25, 0.5, 0.75, 0.92)]
        else:
            levels = [math.floor(estimate * _AROUND[0]), math.ceil(estimate * _AROUND[1])]
            # A line is a poor guide to a curve with a knee, so the range is halved in any case.
            middle = math.sqrt(low * self._top)
            levels += [middle] if self.over and not 0.8 < middle / estimate < 1.25 else []
        return sorted({min(self._top, max(low + 1, round(level))) for level in levels})

    def _estimate(self, low: int) -> float | None:
        """Return the concurrency at which a line through the two nearest readings meets the target, if there is one."""
        other = self.over or next(iter(self.within[-2:-1]), None)
        if other is None:
            return min(self._top, max(self.first_guess, 4 * low))
        at_low, at_other = self.readings[low].latency_ratio, self.readings[other].latency_ratio
        if at_low is None or at_other is None:
            return None
        slope = (at_other - at_low) / (other - low)
        return min(self._top, low * _MOST_GROWTH, low + (1 - at_low) / slope if slope > 0 else math.inf)
