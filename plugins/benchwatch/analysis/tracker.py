"""Follows one metric from image to image. Values are scores (see `scales`), and a night is one image."""

import math
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from benchwatch.analysis.noise import caution, centre, noise_of, settled, smallest_real_change, typical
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
_STRIDE_NIGHTS = 3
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
    """It is 0 while there is no baseline."""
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
    """A confirmed fall to a worse level. Its numbers are nights."""

    first: int
    confirmed: int
    reference: list[int]
    """The nights of the level that it fell from."""
    noise: float
    closed: int | None = None
    followed: int | None = None
    """The first night of any later drop."""
    is_accepted: bool = False


@dataclass
class Tracker:
    """Its mappings are by night, counted from 0. After `forget`, they hold only what later nights can need."""

    min_change: float
    nights: int = 0
    readings: dict[int, Reading] = field(default_factory=dict)
    values: dict[int, float] = field(default_factory=dict)
    weights: dict[int, float] = field(default_factory=dict)
    """The weights of the nights that count for more than one run."""
    low_nights: set[int] = field(default_factory=set)
    level: list[int] = field(default_factory=list)
    """The nights of the present level."""
    drops: list[Drop] = field(default_factory=list)
    first_runs: list[float] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)
    strides: list[float] = field(default_factory=list)

    @property
    def least(self) -> float:
        """The smallest difference between scores that matters."""
        return math.log1p(self.min_change)

    @property
    def latest(self) -> Reading:
        return self.readings[self.nights - 1]

    @property
    def open_drops(self) -> list[Drop]:
        return [drop for drop in self.drops if drop.closed is None]

    @property
    def known_noise(self) -> float | None:
        """The noise of one run, or None until the series is long enough to be sure of it."""
        return self.latest.noise if self.nights >= 2 * MIN_BASELINE else None

    def centre_of(self, nights: Sequence[int], noise: float) -> float:
        return centre([self.values[night] for night in nights[-BASELINE_NIGHTS:]], noise)

    def read(self, runs: Sequence[float], breadth: int = 1) -> Reading:
        """Assess the next night. This changes nothing, so that the night can be read again with its rerun."""
        if self.nights < MIN_BASELINE:
            return Reading(runs, typical(runs))
        # The latest nights may be the very change that is sought, so they count only while there are few others.
        known = slice(-NOISE_NIGHTS - _UNSETTLED_NIGHTS, -_UNSETTLED_NIGHTS if len(self.steps) > _FEW_NIGHTS else None)
        noise = noise_of(self.steps[known], self.strides[known])
        wide, baseline = noise * caution(breadth, min(len(self.steps), NOISE_NIGHTS)), self.centre_of(self.level, noise)
        threshold = smallest_real_change(self.min_change, _SUSPECT * wide, 1, min(len(self.level), BASELINE_NIGHTS))
        value, weight = settled(runs, wide, baseline)
        level, open_drops = self._level_with(value, weight, wide), self.open_drops
        shift = recovery(level, self.centre_of(open_drops[-1].reference, noise)) if open_drops else None
        shift = shift or sudden_shift(level, baseline) or slow_shift(level)
        return Reading(runs, value, weight, noise, baseline, threshold, shift)

    def _level_with(self, value: float, weight: float, noise: float) -> Level:
        values = [self.values[night] for night in self.level[-_MEMORY_NIGHTS:]]
        weights = [self.weights.get(night, 1.0) for night in self.level[-BASELINE_NIGHTS:]]
        # A slow night whose rerun agreed, and which passed all the same, shows that the cluster has bad days.
        slow = self.low_nights.intersection(self.level[-2 * NOISE_NIGHTS : -SETTLING_NIGHTS])
        has_bad_days = any(night in self.weights for night in slow)
        return Level([*values, value], [*weights, weight], noise * (_BAD_DAYS if has_bad_days else 1), self.least)

    def take(self, reading: Reading, *, may_alarm: bool = True) -> None:
        """Add the night. Unless it `may_alarm`, a fall only becomes the new level."""
        # First runs alone: only slow nights get a second, which would make the series look calmer than it is.
        for differences, back in ((self.steps, 1), (self.strides, _STRIDE_NIGHTS)):
            if self.nights >= back:
                differences.append(reading.runs[0] - self.first_runs[-back])
        night, self.nights = self.nights, self.nights + 1
        self.first_runs = [*self.first_runs[1 - _STRIDE_NIGHTS :], reading.runs[0]]
        self.level.append(night)
        self.readings[night], self.values[night] = reading, reading.value
        if reading.weight > 1:
            self.weights[night] = reading.weight
        if reading.is_low:
            self.low_nights.add(night)
        if reading.shift:
            before, self.level = self.level[: -reading.shift.nights], self.level[-reading.shift.nights :]
            if reading.shift.kind != "drop":
                self._close(reading.shift, reading.noise)
            elif may_alarm:
                self._open(before, reading.noise)

    def _open(self, before: list[int], noise: float) -> None:
        size, first = self.centre_of(before, noise) - self.centre_of(self.level, noise), self.level[0]
        if not self.open_drops or (size > max(self.least, _FURTHER_DROP) and len(before) >= SETTLING_NIGHTS):
            for earlier in self.drops:
                earlier.followed = first if earlier.followed is None else min(first, earlier.followed)
            self.drops.append(Drop(first, self.level[-1], before[-BASELINE_NIGHTS:], noise))

    def _close(self, shift: Shift, noise: float) -> None:
        risen, is_back = self.level, shift.kind == "recovery"
        margin = max(self.least, 2 * noise / math.sqrt(shift.nights))
        for drop in reversed(self.open_drops):
            missing = self.centre_of(drop.reference, noise) - self.centre_of(risen, noise)
            if missing > margin and not is_back:
                return
            drop.closed, is_back = max(risen[0], drop.confirmed + 1), False
            self.level = risen if missing < -margin else [*drop.reference, *risen]

    def accept(self) -> None:
        """Make the latest night the level, with the nights before it that are as slow."""
        night, reading = self.nights - 1, self.latest
        if not self.open_drops or (reading.is_low and not reading.shift):
            self.level = [night]
        for drop in self.open_drops:
            drop.closed, drop.is_accepted = night, True

    def copy(self) -> "Tracker":
        parts = {name: copy(part) for name, part in vars(self).items()}
        parts["drops"] = [copy(drop) for drop in self.drops]
        return Tracker(**parts)

    def forget(self, keep: Collection[int]) -> None:
        """Discard all that no later night can need, but for the nights in `keep`."""
        self.level = self.level[-_MEMORY_NIGHTS:]
        kept = {*keep, *self.level, *(night for drop in self.drops for night in drop.reference)}
        self.readings = {}
        self.values = {night: value for night, value in self.values.items() if night in kept}
        self.weights = {night: weight for night, weight in self.weights.items() if night in kept}
        self.low_nights &= kept
        self.steps, self.strides = (each[-NOISE_NIGHTS - _UNSETTLED_NIGHTS :] for each in (self.steps, self.strides))
