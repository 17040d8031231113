"""Finds the stalls among a window's steps, and tells whether they could be a recipe's checkpoints or evaluations."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

_SLOW_FACTOR = 1.5
# The other steps are even if their mean is at most this many times the median.
_EVEN_FACTOR = 1.05
_STEPS_PER_RARE_STALL = 10
_MOST_IRREGULAR_STALLS = 4


class Stalls(NamedTuple):
    longest_s: float = 0
    are_rare: bool = False
    """Whether nothing but a few stalls parts the mean from the median, and the window could hold one more or fewer."""


def stalls_in(times: Sequence[float], median: float, steps_per_time: int) -> Stalls:
    """A stall is a stretch of slow steps. `times` are in the order of the log, each the mean of `steps_per_time`."""
    lost: dict[int, float] = {}  # These are the seconds that each stall cost, by the position of its first step.
    limit, start, previous = _SLOW_FACTOR * median, 0, -2
    for at in [at for at, time in enumerate(times) if time >= limit]:
        start, previous = start if at == previous + 1 else at, at
        lost[start] = lost.get(start, 0) + times[at] - median
    if not lost:
        return Stalls()
    others_are_even = math.fsum(times) - math.fsum(lost.values()) <= _EVEN_FACTOR * median * len(times)
    return Stalls(max(lost.values()) * steps_per_time, others_are_even and _are_rare(list(lost), len(times)))


def _are_rare(starts: Sequence[int], steps: int) -> bool:
    gaps = [later - earlier for earlier, later in pairwise(starts)]
    if len(gaps) * _STEPS_PER_RARE_STALL >= steps:
        return False
    # A window of whole periods holds the same number of stalls wherever it starts, so its mean can be trusted.
    if len(gaps) > 1 and min(gaps) == max(gaps) and gaps[0] * len(starts) == steps:
        return False
    return len(starts) <= _MOST_IRREGULAR_STALLS or max(gaps) <= 1.25 * min(gaps) + 1
