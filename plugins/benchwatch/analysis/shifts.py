"""Whether the latest nights have left their level. Values are scores (see `scales`)."""

import math
from itertools import accumulate
from typing import Literal, NamedTuple

from benchwatch.analysis.noise import centre, tolerance, typical

BASELINE_NIGHTS = 14
SETTLING_NIGHTS = 3
_SUDDEN_NIGHTS = 5
_SLOW_NIGHTS = range(4, 41)
_DROP_BY_NIGHT_2 = 4.2
_DROP_BY_NIGHT_3 = 3.62
_DROP_LATER = 4.6
_RISE = 6.4
_SLOW = 4.9
_RECOVERY, _SETTLED_RECOVERY = 4.5, 3.0
_LATEST_NIGHTS = 5
_LATEST_SHARE = 0.3
_EACH_END = 1.1
_SLOW_PULL = 2.2
_SLOW_NODE_WORTH = 0.5


class Shift(NamedTuple):
    kind: Literal["drop", "rise", "recovery"]
    nights: int
    """How many of the latest nights, tonight included, are on the new level."""


class Level(NamedTuple):
    """The nights of the present level, and tonight."""

    values: list[float]
    weights: list[float]
    noise: float
    least: float
    """The smallest change that matters."""

    def split(self, nights: int) -> tuple[list[float], list[float]]:
        return self.values[-nights - BASELINE_NIGHTS : -nights], self.values[-nights:]

    def is_near(self, gap: float, nights: int) -> bool:
        return gap < max(self.least, 2 * self.noise / math.sqrt(nights))


def sudden_shift(level: Level, baseline: float) -> Shift | None:
    departure = level.values[-1] - baseline
    if abs(departure) < _EACH_END * level.noise / 2:
        return None
    # A rise can wait until it is certain: nobody is woken for it.
    spans = range(SETTLING_NIGHTS if departure > 0 else 1, min(_SUDDEN_NIGHTS + 1, len(level.values)))
    scores = [(_score(level, nights, math.copysign(1, departure)), nights) for nights in spans]
    found = [(score, nights) for score, nights in scores if score > (_RISE if departure > 0 else _drop_limit(nights))]
    return Shift("rise" if departure > 0 else "drop", max(found)[1]) if found else None


def _drop_limit(nights: int) -> float:
    """Three nights that agree are seldom chance. Two may be slow nodes, and more may be a wandering cluster."""
    return _DROP_BY_NIGHT_2 if nights < 3 else _DROP_BY_NIGHT_3 if nights == 3 else _DROP_LATER


def _score(level: Level, nights: int, direction: float) -> float:
    """Return by how many standard errors the latest nights have moved together, or 0 if they have not."""
    before, after = level.split(nights)
    baseline, middle = centre(before, level.noise), typical(after)
    baseline += _LATEST_SHARE * (centre(before[-_LATEST_NIGHTS:], level.noise) - baseline)
    size = direction * (middle - baseline)
    apart = tolerance(level.noise, size)
    ends = min(direction * (after[0] - baseline), direction * (after[-1] - baseline))
    if size < level.least or ends < _EACH_END * level.noise or max(after) > middle + apart:
        return 0
    agreeing = [pair for pair in zip(after, level.weights[-nights:], strict=True) if pair[0] >= middle - apart]
    worth = sum(weight for _, weight in agreeing)
    if worth == 1:  # One run proves nothing, however slow it is.
        return 0
    gap = direction * (sum(value * weight for value, weight in agreeing) / worth - baseline)
    worth += _SLOW_NODE_WORTH * (nights - len(agreeing))
    return gap / (level.noise * math.sqrt(1 / worth + 1 / len(before)))


def slow_shift(level: Level) -> Shift | None:
    """Find a drift, or a step that is small beside the noise, by the best split of the whole level."""
    values, count = level.values, len(level.values)
    spans = range(_SLOW_NIGHTS.start, min(_SLOW_NIGHTS.stop, count - SETTLING_NIGHTS))
    if not spans:
        return None
    middle = typical(values)
    low, high = middle - _SLOW_PULL * level.noise, middle + _SLOW_PULL * level.noise
    sums = list(accumulate([low if each < low else high if each > high else each for each in reversed(values)]))
    mean = sums[-1] / count
    score, nights = max([((sums[n - 1] - n * mean) ** 2 * count / (n * (count - n)), n) for n in spans])
    if math.sqrt(score) < _SLOW * level.noise:
        return None
    baseline = centre(values[:-nights], level.noise)
    gap = centre(values[-nights:], level.noise) - baseline
    if abs(gap) < level.least or (values[-1] - baseline) * gap < 0:
        return None
    return Shift("rise" if gap > 0 else "drop", nights)


def recovery(level: Level, reference: float) -> Shift | None:
    """Find a return to the level from before a drop. No node is that fast, so one night can be enough."""
    noise, latest = level.noise, level.values[-BASELINE_NIGHTS:]
    gap = reference - centre(latest, noise)
    if gap < max(level.least / 2, 2 * noise / math.sqrt(len(latest))):
        return Shift("recovery", 1)
    if reference - latest[-1] > gap / 2:
        return None
    for nights in range(min(_SUDDEN_NIGHTS, len(level.values) - 1), 0, -1):
        before, after = level.split(nights)
        was, now = centre(before, noise), centre(after, noise)
        needed = _RECOVERY if nights < SETTLING_NIGHTS else _SETTLED_RECOVERY
        has_risen = now - was > needed * noise * math.sqrt(1 / nights + 1 / len(before))
        if has_risen and min(after) > (was + now) / 2 and level.is_near(reference - now, nights):
            return Shift("recovery", nights)
    return None
