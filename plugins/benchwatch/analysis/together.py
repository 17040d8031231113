"""Reads the metrics of one point together. Values are scores (see `scales`).

A slowdown usually moves all of them, and their sum shows it sooner than any one does. The sum's noise is measured, so
metrics that only repeat each other add no evidence.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from benchwatch.analysis.noise import LEAST_NOISE, caution, centre, noise_of
from benchwatch.analysis.shifts import BASELINE_NIGHTS, SETTLING_NIGHTS, Level, Shift, sudden_shift
from benchwatch.analysis.tracker import MIN_BASELINE, NOISE_NIGHTS, SUSPECT, Reading, Tracker

_CAUTION = 1.25
_OWN_EVIDENCE = 2.0  # standard errors
_LEVEL_NIGHTS = BASELINE_NIGHTS + 2 * SETTLING_NIGHTS

Figure = tuple[Tracker, Reading]


def read_together(figures: Sequence[Figure], points: int) -> list[Reading]:
    """Return the readings of one of a recipe's `points`, with what their sum shows added to each that takes part."""
    readings = [reading for _, reading in figures]
    alike = defaultdict(list)  # Only nights that all the metrics have can be added up.
    for index, (tracker, reading) in enumerate(figures):
        if reading.noise and len(tracker.level) >= MIN_BASELINE and (not reading.shift or reading.shift.kind == "drop"):
            alike[tracker.nights, len(reading.runs)].append(index)
    members = max(alike.values(), key=len, default=[])
    if len(members) > 1:
        is_low, shift = _sum_of([figures[index] for index in members], points)
        for index in members if is_low or shift else ():
            readings[index] = _with_evidence(*figures[index], is_low, shift)
    return readings


def _sum_of(figures: Sequence[Figure], points: int) -> tuple[bool, Shift | None]:
    """Return whether the sum is low tonight, and any drop of it."""
    # These weights give independent metrics' sum the least noise that `noise_of` reports.
    weights = [LEAST_NOISE / math.sqrt(len(figures)) / reading.noise for _, reading in figures]

    def summed(parts: Iterable[Sequence[float]]) -> list[float]:
        nights = zip(*map(reversed, parts), strict=False)
        return [sum(weight * value for weight, value in zip(weights, each, strict=True)) for each in nights][::-1]

    [departure] = summed([reading.value - reading.baseline] for _, reading in figures)
    if departure > -LEAST_NOISE:
        return False, None
    steps, strides = map(summed, zip(*(tracker.known_differences for tracker, _ in figures), strict=True))
    noise = noise_of(steps, strides) * _CAUTION * caution(points, min(len(steps), NOISE_NIGHTS))
    levels = [tracker.level_with(reading.value, reading.weight, noise) for tracker, reading in figures]
    values, worths = summed(each.values[-_LEVEL_NIGHTS:] for each in levels), min(each.weights[::-1] for each in levels)
    level = Level(values, worths[::-1], max(each.noise for each in levels), 0)
    before = values[-BASELINE_NIGHTS - 1 : -1]
    baseline = centre(before, noise)
    shift = sudden_shift(level, baseline)
    is_low = baseline - values[-1] > SUSPECT * noise * math.sqrt(1 + 1 / len(before))
    return is_low, shift if shift and shift.kind == "drop" else None


def _with_evidence(tracker: Tracker, reading: Reading, is_low: bool, shift: Shift | None) -> Reading:
    """A metric takes part only if it has moved by itself, and by enough to matter."""
    if is_low:
        reading = reading._replace(threshold=min(reading.threshold, max(tracker.least, _OWN_EVIDENCE * reading.noise)))
    if shift and not reading.shift:
        before, after = tracker.level_with(reading.value, reading.weight, reading.noise).split(shift.nights)
        gap = centre(before, reading.noise) - centre(after, reading.noise)
        if gap > max(tracker.least, _OWN_EVIDENCE * reading.noise / math.sqrt(shift.nights)):
            return reading._replace(shift=shift)
    return reading
