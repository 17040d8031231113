"""Finds where a metric's levels begin, knowing the nights on both sides. Values are scores (see `scales`)."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import fmean, linear_regression, median
from typing import NamedTuple

from benchwatch.analysis.drops import Drop
from benchwatch.analysis.intermittent import SlowRuns
from benchwatch.analysis.noise import centre, noise_of
from benchwatch.analysis.shifts import BASELINE_NIGHTS, SETTLING_NIGHTS
from benchwatch.analysis.tracker import MIN_BASELINE, Tracker

_STRAY = 3.0
_USUAL_CHANGE = 0.05
_PRICE = 1.0
_PRICE_OF_WANDERING = 4.0
_TINY = 1e-12
_CONFIDENCE = 2.0  # standard errors, for about 95%


class Step(NamedTuple):
    last_good: int
    """The latest night before `first` that is at the level before."""
    first: int
    before: float
    after: float
    margin: float
    is_gradual: bool
    nights: list[int]
    """The nights that it was worked out from."""
    is_final: bool
    """Whether further nights at the same level leave it as it is."""


def changes_in(tracker: Tracker) -> list[int]:
    """Return the first night of each new level that lasted. The tracker must have forgotten nothing."""
    if tracker.nights <= MIN_BASELINE:
        return []
    noise = noise_of([*tracker.steps, *tracker.strides])
    calm = _without_strays(list(tracker.values.values()), noise)
    # The longer and the quieter a series, the more places and sizes there are for chance to imitate.
    price = 2 * math.log(len(calm) * _USUAL_CHANGE / noise + 1) + _PRICE
    eager, wary = (_level_starts(calm, times * price * noise**2, tracker.least) for times in (1, 3))
    if eager == wary:
        return eager
    # Many small changes, or few and a cluster that wanders: whichever describes the series more briefly.
    squares, _ = _residuals(calm, eager)
    wary_squares, carried = _residuals(calm, wary)
    saved = len(calm) * math.log((wary_squares * (1 - carried**2) + _TINY) / (squares + _TINY))
    return eager if saved + _PRICE_OF_WANDERING > price * (len(eager) - len(wary)) else wary


def _without_strays(values: Sequence[float], noise: float) -> list[float]:
    starts = [max(0, min(night - 2, len(values) - 5)) for night in range(len(values))]
    around = [median(values[start : start + 5]) for start in starts]
    return [near if abs(own - near) > _STRAY * noise else own for own, near in zip(values, around, strict=True)]


def _level_starts(values: Sequence[float], price: float, least: float) -> list[int]:
    """Find the least-squares partition, in which each further level must save its price."""
    sums = [0.0, *accumulate(value - values[0] for value in values)]
    best: dict[int, tuple[float, int]] = {0: (0.0, 0)}
    for end in range(SETTLING_NIGHTS, len(values) + 1):
        best[end] = max(
            (gain + (sums[end] - sums[start]) ** 2 / (end - start) - price, start)
            for start, (gain, _) in best.items()
            if end - start >= SETTLING_NIGHTS
        )
    bounds = [len(values)]
    while bounds[0]:
        bounds.insert(0, best[bounds[0]][1])
    means = [(sums[end] - sums[start]) / (end - start) for start, end in pairwise(bounds)]
    gaps = [abs(after - before) for before, after in pairwise(means)]
    return [start for start, gap in zip(bounds[1:-1], gaps, strict=True) if gap >= least]


def _residuals(values: Sequence[float], starts: Sequence[int]) -> tuple[float, float]:
    """Return the sum of squares around the levels, and the share of a residual that carries over to the next night."""
    parts = [values[start:end] for start, end in pairwise([0, *starts, len(values)])]
    residuals = [value - mean for part, mean in zip(parts, map(fmean, parts), strict=True) for value in part]
    squares = sum(each * each for each in residuals)
    return squares, max(0.0, sum(one * other for one, other in pairwise(residuals)) / (squares + _TINY))


def step_of(drop: Drop, tracker: Tracker) -> Step:
    """Return a drop's first night and size, from all the nights that it has lasted."""
    if drop.slow_runs:
        return _intermittent_step(drop, drop.slow_runs, tracker)
    closed = None if drop.closed is None else drop.closed + drop.is_accepted
    ends = [each for each in (drop.followed, closed) if each is not None]
    noise, end = drop.noise, max(drop.first + 1, min([tracker.nights, *ends]))
    nights = [*drop.reference, *range(drop.first, min(end, drop.confirmed + BASELINE_NIGHTS))]
    values = [tracker.values[night] for night in nights]
    at = _best_split(values, len(drop.reference), nights.index(min(drop.confirmed, end - 1)), noise)
    is_gradual = len(values) - at > SETTLING_NIGHTS and _fits_a_line(values, at, noise)
    # A drift is as large as it has become.
    latest = range(end - SETTLING_NIGHTS, end) if is_gradual else nights[at:]
    before, after = values[:at], [tracker.values[night] for night in latest]
    worth = sum(tracker.weights.get(night, 1.0) for night in nights[-len(after) :])
    margin = _CONFIDENCE * noise * math.sqrt(1 / len(before) + 1 / worth)
    is_final = bool(ends) or (end >= drop.confirmed + BASELINE_NIGHTS and not is_gradual)
    levels = centre(before, noise), centre(after, noise)
    last_good = _last_at_level(nights[:at], levels[0], tracker, noise)
    return Step(last_good, nights[at], *levels, margin, is_gradual, [*nights, *latest], is_final)


def _intermittent_step(drop: Drop, slow_runs: SlowRuns, tracker: Tracker) -> Step:
    before = tracker.centre_of(drop.reference, drop.noise)
    margin = _CONFIDENCE * drop.noise * math.sqrt(1 / len(drop.reference) + 1 / slow_runs.slow)
    last_good = _last_at_level(drop.reference, before, tracker, drop.noise)
    return Step(last_good, drop.first, before, before - slow_runs.size, margin, False, drop.reference, True)


def _last_at_level(nights: Sequence[int], level: float, tracker: Tracker, noise: float) -> int:
    """A night that was slow, for whatever reason, does not show that its image is good."""
    floor = level - max(tracker.least, _STRAY * noise)
    return max((night for night in nights if tracker.values[night] > floor), default=nights[-1])


def _misfit(value: float, level: float, noise: float) -> float:
    """A slow node explains any run below a level, and nothing explains one far above it."""
    distance = (value - level) / noise
    return min(distance**2, _STRAY**2 if distance < 0 else 4 * _STRAY**2)


def _best_split(values: Sequence[float], found: int, latest: int, noise: float) -> int:
    before, after = centre(values[:found], noise), centre(values[found:], noise)
    costs = list(accumulate(_misfit(value, before, noise) - _misfit(value, after, noise) for value in values))
    return min(range(1, latest + 1), key=lambda at: (costs[at - 1], abs(at - found)))


def _fits_a_line(values: Sequence[float], at: int, noise: float) -> bool:
    calm = _without_strays(values, noise)
    slope, intercept = linear_regression(range(len(calm)), calm)
    line = sum((value - intercept - slope * night) ** 2 for night, value in enumerate(calm))
    return line < _residuals(calm, [at])[0]
