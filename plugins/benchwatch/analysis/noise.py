"""Noise, and averages that a slow node cannot move. Values are scores (see `scales`).

The constants here and in `shifts` are multiples of the noise unless named otherwise. docs/verdicts.md says how they
were chosen and how to measure a change to them.
"""

import math
from collections.abc import Sequence
from statistics import median

LEAST_NOISE = 0.002
_MEDIAN_TO_SIGMA = 1.4826
_OUTLYING = 3.1
_WANDER_SHARE = 1.0
_DOUBT_NIGHTS = 2.0
_PULL = 1.6
_APART = 4.0
_APART_SHARE = 0.25
_REPEAT_WORTH = 0.45
_CAUTION = 0.21
_CAUTION_NIGHTS = 1.3


def _variance(differences: Sequence[float], limit: float) -> float:
    kept = [each * each for each in differences if -limit <= each <= limit]
    return sum(kept) / len(kept) if kept else 0.0


def noise_of(steps: Sequence[float], strides: Sequence[float] = ()) -> float:
    """Return one run's standard deviation, from differences between neighbours (`steps`) and across three (`strides`).

    Differences hardly see a change of level. Strides exceed steps where a cluster wanders for days on end.
    """
    variance = (_MEDIAN_TO_SIGMA * median(map(abs, steps))) ** 2
    for _ in range(2):
        limit = _OUTLYING * max(math.sqrt(variance), LEAST_NOISE)
        variance = _variance(steps, limit)
    variance += _WANDER_SHARE * max(0.0, _variance(strides, limit) - variance)
    # A short history may look calmer than the series is.
    return max(LEAST_NOISE, math.sqrt(variance / 2) * (1 + _DOUBT_NIGHTS / len(steps)))


def caution(breadth: int, nights: int) -> float:
    """Return the factor that widens the noise of each of a recipe's `breadth` series, since any can raise its alarm.

    After few `nights`, one of many series is sure to have looked calmer than it is.
    """
    return 1 + (_CAUTION + _CAUTION_NIGHTS / nights) * math.log(breadth)


def smallest_real_change(min_change: float, margin: float, runs: float, baseline_runs: float) -> float:
    """Return how far two scores must differ for one to be worse: by more than chance, and by enough to matter.

    `margin` is the noise of one run times the number of standard errors that is asked for.
    """
    return max(math.log1p(min_change), margin * math.sqrt(1 / runs + 1 / baseline_runs))


def centre(values: Sequence[float], noise: float) -> float:
    """Return a mean in which a far value counts as if it were near the median."""
    middle = median(values)
    low, high = middle - _PULL * noise, middle + _PULL * noise
    return sum([low if each < low else high if each > high else each for each in values]) / len(values)


def typical(values: Sequence[float]) -> float:
    """Return the median, or the better of two values: nodes are slow far more often than they are fast."""
    return sorted(values)[len(values) // 2]


def tolerance(noise: float, distance: float) -> float:
    """Return how far runs may differ and still be on one level, at that `distance` from the baseline."""
    return max(_APART * noise, _APART_SHARE * distance)


def settled(runs: Sequence[float], noise: float, baseline: float) -> tuple[float, float]:
    """Return one image's score without its slow nodes, and how many nights' worth of evidence that is."""
    if len(runs) == 1:
        return runs[0], 1.0
    middle = typical(runs)
    kept = [each for each in runs if each >= middle - tolerance(noise, baseline - middle)]
    # Runs of one night share the state of the cluster, so a further one adds less than a further night.
    return centre(kept, noise), 1 + _REPEAT_WORTH * math.log2(len(kept))
