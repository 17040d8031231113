"""Finds a fault that slows only some runs, such as a race in an image. Values are scores (see `scales`).

Such runs fall into two groups. Taken for a level, they would open and close a regression every few nights, or else be
dismissed one by one as slow nodes. What sets them apart from slow nodes is that they are all slow by the same amount.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median
from typing import NamedTuple

from benchwatch.analysis.noise import centre

SPAN_NIGHTS = 14
_CLEARLY_SLOW = 5.0
_LEAST_SLOW_RUNS = 5
_LEAST_SHARE, _MOST_SHARE = 0.3, 0.6
_LEAST_STRETCHES = 3
_LEAST_AGREEING = 0.7
_HELD = 1.5
_APART, _APART_SHARE = 3.0, 0.12
_CHANCE_OF_ENDING_EARLY = 0.002


class Dip(NamedTuple):
    """A night with a clearly slow run, and the level as it was known before that night."""

    night: int
    reference: list[int]
    baseline: float
    noise: float
    depth: float
    """How far below the baseline a run must be to count as slow."""


def depth_of_a_dip(noise: float, least: float) -> float:
    return max(least, _CLEARLY_SLOW * noise)


@dataclass(frozen=True)
class SlowRuns:
    """The runs that showed an intermittent fault."""

    size: float
    slow: int
    runs: int

    def lifted(self, runs: Sequence[float], baseline: float) -> list[float]:
        """Return the runs as they would be without the fault, so that other changes can still be seen."""
        return [run + self.size if run < baseline - self.size / 2 else run for run in runs]

    @property
    def fast_runs_to_end(self) -> int:
        """How many fast runs in a row show that the fault is gone."""
        share = min(_MOST_SHARE, self.slow / self.runs)
        return math.ceil(math.log(_CHANCE_OF_ENDING_EARLY) / math.log(1 - share))


def slow_runs_since(dip: Dip, runs_by_night: Mapping[int, Sequence[float]]) -> SlowRuns | None:
    """Return the slow runs from the dip on, if they agree with each other and alternate with fast ones."""
    runs = [run for night, own in runs_by_night.items() if night >= dip.night for run in own]
    low = [run for run in runs if run < dip.baseline - dip.depth]
    if len(low) < _LEAST_SLOW_RUNS:
        return None
    middle = median(low)
    apart = max(_APART * dip.noise, _APART_SHARE * (dip.baseline - middle))
    slow = [run for run in low if abs(run - middle) < apart]
    # A run that is in neither group, as on a slow node, tells nothing.
    told = [run in slow for run in runs if run in slow or abs(run - dip.baseline) < min(apart, dip.depth)]
    stretches = [len(list(own)) for is_slow, own in groupby(told) if is_slow]
    # Two slow nodes and then a plain regression are three stretches too.
    alternates = len(stretches) >= _LEAST_STRETCHES and sum(stretches[:-1]) >= _LEAST_STRETCHES
    is_frequent = len(slow) >= max(_LEAST_SLOW_RUNS, _LEAST_SHARE * len(runs), _LEAST_AGREEING * len(low))
    # The worst runs of a level that has fallen are no group of their own: the others have fallen too.
    has_held = dip.baseline - median([run for run in runs if run not in low] or low) < _HELD * dip.noise
    if alternates and is_frequent and has_held and any(run in slow for run in runs_by_night[dip.night]):
        return SlowRuns(dip.baseline - centre(slow, dip.noise), len(slow), len(runs))
    return None
