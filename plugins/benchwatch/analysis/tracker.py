"""Follows one figure from image to image. Figures are logarithms, higher is better, and a night is one image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchwatch.analysis.noise import caution, centre, noise_of, settled, typical
from benchwatch.analysis.shifts import (
    BASELINE_NIGHTS,
    SETTLING_NIGHTS,
    Level,
    Shift,
    recovery,
    slow_shift,
    sudden_shift,
)

MIN_BASELINE = 5
NOISE_NIGHTS = 30
_MEMORY_NIGHTS = 200
_UNSETTLED_NIGHTS = 2
_FEW_NIGHTS = 8
_BAD_DAYS = 1.4
_SUSPECT = 1.9
# A smaller step while a regression is open only deepens it, so that a drift is one alarm.
_FURTHER_DROP = 0.025


class Reading(NamedTuple):
    """What a night looked like, knowing nothing of later ones."""

    runs: Sequence[float]
    value: float
    weight: float = 1.0
    noise: float = 0.0
    """0 while there is no baseline."""
    baseline: float = 0.0
    threshold: float = math.inf
    shift: Shift | None = None

    @property
    def is_low(self) -> bool:
        return self.value < self.baseline - self.threshold

    @property
    def wants_a_rerun(self) -> bool:
        return self.is_low and len(self.runs) == 1


@dataclass
class Drop:
    first: int
    confirmed: int
    reference: list[int]
    """The nights of the level that it fell from."""
    closed: int | None = None
    is_accepted: bool = False


class Tracker:
    def __init__(self, min_change: float) -> None:
        self.least = math.log1p(min_change)
        self.readings: list[Reading] = []
        self.values: list[float] = []
        self.drops: list[Drop] = []
        self.open_drops: list[Drop] = []
        self.steps: list[float] = []
        self.strides: list[float] = []
        self.level: list[int] = []

    @property
    def known_noise(self) -> float | None:
        """None until the series is long enough to be sure of it."""
        return self.readings[-1].noise if len(self.readings) >= 2 * MIN_BASELINE else None

    def centre_of(self, nights: Sequence[int], noise: float) -> float:
        return centre([self.values[night] for night in nights[-BASELINE_NIGHTS:]], noise)

    def read(self, runs: Sequence[float], breadth: int = 1) -> Reading:
        """Changes nothing, so that a night can be read again with its rerun."""
        if len(self.readings) < MIN_BASELINE:
            return Reading(runs, typical(runs))
        # The latest nights may be the very change that is sought, so they count only while there are few others.
        known = slice(-NOISE_NIGHTS - _UNSETTLED_NIGHTS, -_UNSETTLED_NIGHTS if len(self.steps) > _FEW_NIGHTS else None)
        noise = noise_of(self.steps[known], self.strides[known])
        wide, baseline = noise * caution(breadth, min(len(self.steps), NOISE_NIGHTS)), self.centre_of(self.level, noise)
        threshold = max(self.least, _SUSPECT * wide * math.sqrt(1 + 1 / min(len(self.level), BASELINE_NIGHTS)))
        value, weight = settled(runs, wide, baseline)
        level = self._level_with(value, weight, wide)
        shift = recovery(level, self.centre_of(self.open_drops[-1].reference, noise)) if self.open_drops else None
        shift = shift or sudden_shift(level, baseline) or slow_shift(level)
        return Reading(runs, value, weight, noise, baseline, threshold, shift)

    def _level_with(self, value: float, weight: float, noise: float) -> Level:
        values = [self.values[night] for night in self.level[-_MEMORY_NIGHTS:]]
        weights = [self.readings[night].weight for night in self.level[-BASELINE_NIGHTS:]]
        # A slow night whose rerun agreed, and which passed all the same, shows that the cluster has bad days.
        past = (self.readings[night] for night in self.level[-2 * NOISE_NIGHTS : -SETTLING_NIGHTS])
        has_bad_days = any(reading.weight > 1 and reading.is_low for reading in past)
        return Level([*values, value], [*weights, weight], noise * (_BAD_DAYS if has_bad_days else 1), self.least)

    def take(self, reading: Reading) -> None:
        # First runs alone: only slow nights get a second, which would make the series look calmer than it is.
        for differences, back in ((self.steps, 1), (self.strides, 3)):
            if len(self.readings) >= back:
                differences.append(reading.runs[0] - self.readings[-back].runs[0])
        self.level.append(len(self.readings))
        self.readings.append(reading)
        self.values.append(reading.value)
        if reading.shift:
            before, self.level = self.level[: -reading.shift.nights], self.level[-reading.shift.nights :]
            if reading.shift.kind == "drop":
                self._open(before, reading.noise)
            else:
                self._close(reading.shift, reading.noise)

    def _open(self, before: list[int], noise: float) -> None:
        size = self.centre_of(before, noise) - self.centre_of(self.level, noise)
        if not self.open_drops or (size > max(self.least, _FURTHER_DROP) and len(before) >= SETTLING_NIGHTS):
            self.drops.append(Drop(self.level[0], self.level[-1], before[-BASELINE_NIGHTS:]))
            self.open_drops.append(self.drops[-1])

    def _close(self, shift: Shift, noise: float) -> None:
        risen, is_back = self.level, shift.kind == "recovery"
        margin = max(self.least, 2 * noise / math.sqrt(shift.nights))
        while self.open_drops:
            missing = self.centre_of(self.open_drops[-1].reference, noise) - self.centre_of(risen, noise)
            if missing > margin and not is_back:
                return
            drop, is_back = self.open_drops.pop(), False
            drop.closed = max(risen[0], drop.confirmed + 1)
            self.level = risen if missing < -margin else [*drop.reference, *risen]

    def accept(self) -> None:
        """Makes the latest night the level, with the nights before it that are as slow."""
        night, reading = len(self.readings) - 1, self.readings[-1]
        if not self.open_drops or (reading.is_low and not reading.shift):
            self.level = [night]
        while self.open_drops:
            drop = self.open_drops.pop()
            drop.closed, drop.is_accepted = night, True
