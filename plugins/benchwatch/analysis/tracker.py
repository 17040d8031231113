"""Follows one metric from night to night. Values are scores (see `scales`), and a night is one build on one date."""

import math
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from benchwatch.analysis.drops import Drop
from benchwatch.analysis.intermittent import SPAN_NIGHTS, Dip, SlowRuns, depth_of_a_dip, slow_runs_since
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
SUSPECT = 1.9
_OWN_LEVEL = 3.0
_BRIEF_LEVEL = 5.0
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
    caution: float = 1.0
    """The factor by which the noise was widened for the recipe's other points and metrics."""
    was_lifted: bool = False
    """Whether a known intermittent fault hit any of the runs. They are then given as they would be without it."""

    @property
    def is_low(self) -> bool:
        return self.value < self.baseline - self.threshold

    @property
    def wants_a_rerun(self) -> bool:
        return self.is_low and len(self.runs) == 1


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
    dips: list[Dip] = field(default_factory=list)
    """The recent nights on which an intermittent fault may have begun."""
    runs_since_a_dip: dict[int, Sequence[float]] = field(default_factory=dict)
    fault: SlowRuns | None = None
    """The intermittent fault that lasts, whether or not it was accepted."""
    fast_nights: dict[int, int] = field(default_factory=dict)
    """The number of runs on each night since that fault last hit one."""

    @property
    def least(self) -> float:
        """The smallest difference between scores that matters."""
        return math.log1p(self.min_change)

    @property
    def latest(self) -> Reading:
        return self.readings[self.nights - 1]

    @property
    def open_drops(self) -> list[Drop]:
        """The drops of the level that last, oldest first. An intermittent fault leaves the level where it was."""
        return [drop for drop in self.drops if drop.closed is None and not drop.slow_runs]

    @property
    def known_differences(self) -> tuple[list[float], list[float]]:
        """The steps and strides that tell the noise.

        The latest nights may be the very change that is sought, so they count only while there are few others.
        """
        known = slice(-NOISE_NIGHTS - _UNSETTLED_NIGHTS, -_UNSETTLED_NIGHTS if len(self.steps) > _FEW_NIGHTS else None)
        return self.steps[known], self.strides[known]

    @property
    def known_noise(self) -> float | None:
        """The noise of one run, or None until the series is long enough to be sure of it."""
        return self.latest.noise if self.nights >= 2 * MIN_BASELINE else None

    def centre_of(self, nights: Sequence[int], noise: float) -> float:
        return centre([self.values[night] for night in nights[-BASELINE_NIGHTS:]], noise)

    def _reference_of(self, drop: Drop, noise: float) -> float:
        return self.centre_of(drop.reference, noise) + sum(drop.lifts.values())

    def read(self, runs: Sequence[float], breadth: int = 1) -> Reading:
        """Assess the next night. This changes nothing, so that the night can be read again with its rerun."""
        if self.nights < MIN_BASELINE:
            return Reading(runs, typical(runs))
        noise = noise_of(*self.known_differences)
        widening = caution(breadth, min(len(self.steps), NOISE_NIGHTS))
        wide, baseline = noise * widening, self.centre_of(self.level, noise)
        threshold = smallest_real_change(self.min_change, SUSPECT * wide, 1, min(len(self.level), BASELINE_NIGHTS))
        counted = self.fault.lifted(runs, baseline) if self.fault else runs
        value, weight = settled(counted, wide, baseline)
        level, open_drops = self.level_with(value, weight, wide), self.open_drops
        shift = recovery(level, self._reference_of(open_drops[-1], noise)) if open_drops else None
        shift = shift or sudden_shift(level, baseline) or slow_shift(level)
        return Reading(counted, value, weight, noise, baseline, threshold, shift, widening, list(runs) != list(counted))

    def level_with(self, value: float, weight: float, noise: float) -> Level:
        """Return the present level with one more night."""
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
        is_a_dip = may_alarm and self._note_dip(night, reading)
        self.level.append(night)
        self.readings[night], self.values[night] = reading, reading.value
        if reading.weight > 1:
            self.weights[night] = reading.weight
        if reading.is_low:
            self.low_nights.add(night)
        if self.fault:
            self._follow_fault(self.fault, reading)
        if not (is_a_dip and self._open_fault()) and reading.shift:
            before, self.level = self.level[: -reading.shift.nights], self.level[-reading.shift.nights :]
            if reading.shift.kind != "drop":
                self._close(reading.shift, before, reading.noise)
            elif may_alarm:
                self._open(before, reading.noise, reading.noise * reading.caution)

    def _open(self, before: list[int], noise: float, wide: float) -> None:
        """Open a drop for the fall to the present level, and one for each level that it passed on the way."""
        apart = max(self.least, _FURTHER_DROP, _OWN_LEVEL * wide)
        earlier, levels = list(before), [self.level]
        while len(earlier) > SETTLING_NIGHTS and len(before) - len(earlier) < SETTLING_NIGHTS:
            value, below = self.values[earlier[-1]], self.centre_of(levels[0], noise)
            if value > self.centre_of(earlier[:-1], noise) - apart:
                break
            if value > below + apart:
                levels.insert(0, [earlier.pop()])
            elif levels[1:] and value > below - apart:
                levels[0].insert(0, earlier.pop())
            else:
                break
        for reference, nights in pairwise([earlier, *levels]):
            size, open_drops = self.centre_of(reference, noise) - self.centre_of(nights, noise), self.open_drops
            # A level of a night or two is known only roughly, unless a rerun agreed.
            doubt = apart if reference[-1] in self.weights or len(levels) > 1 else _BRIEF_LEVEL * wide
            needed = max(self.least, _FURTHER_DROP, doubt * (len(reference) < SETTLING_NIGHTS))
            if size > needed or not open_drops or open_drops[-1].is_explained:
                self._add(Drop(nights[0], self.nights - 1, reference[-BASELINE_NIGHTS:], noise))

    def _add(self, drop: Drop) -> None:
        for earlier in self.drops:
            earlier.follow(drop.first)
        self.drops.append(drop)

    def _close(self, shift: Shift, before: list[int], noise: float) -> None:
        risen, is_back, now = self.level, shift.kind == "recovery", self.centre_of(self.level, noise)
        margin = max(self.least, 2 * noise / math.sqrt(shift.nights))
        if before and self._close_an_older_drop(self.centre_of(before, noise), now, noise, margin):
            return
        for drop in reversed(self.open_drops):
            missing = self._reference_of(drop, noise) - now
            if missing > margin and not is_back:
                return
            self._end(drop, risen[0])
            self.level, is_back = risen if missing < -margin or drop.lifts else [*drop.reference, *risen], False

    def _close_an_older_drop(self, was: float, now: float, noise: float, margin: float) -> bool:
        """A rise to no earlier level, by just the size of an older drop, undoes that one and leaves the later ones."""
        drops, margin = self.open_drops, 1.5 * margin
        levels = [self._reference_of(drop, noise) for drop in drops]
        misfits = [abs(above - below - (now - was)) for above, below in pairwise(levels)]
        if not misfits or min(misfits) > margin or any(abs(level - now) < margin for level in levels):
            return False
        undone, first = misfits.index(min(misfits)), self.level[0]
        self._end(drops[undone], first)
        for drop in drops[undone + 1 :]:
            drop.lifts = {**drop.lifts, first: now - was}
            drop.follow(first)
        return True

    def _end(self, drop: Drop, night: int) -> None:
        drop.closed, drop.seen_closed = max(night, drop.confirmed + 1), self.nights - 1

    def _note_dip(self, night: int, reading: Reading) -> bool:
        """Keep what `_open_fault` needs, and return whether a run was slow for the level before any recent dip."""
        depth = depth_of_a_dip(reading.noise * reading.caution, max(self.least, _FURTHER_DROP))
        slowest = min(reading.runs)
        if reading.noise and not self.fault and slowest < reading.baseline - depth:
            self.dips.append(Dip(night, self.level[-BASELINE_NIGHTS:], reading.baseline, reading.noise, depth))
        self.dips = [dip for dip in self.dips if dip.night > night - SPAN_NIGHTS]
        recent = {**self.runs_since_a_dip, night: reading.runs} if self.dips else {}
        self.runs_since_a_dip = {each: runs for each, runs in recent.items() if each >= self.dips[0].night}
        return any(slowest < dip.baseline - dip.depth for dip in self.dips)

    def _open_fault(self) -> bool:
        """If the recent dips are one intermittent fault, open a drop for it in place of any that they have opened."""
        found = ((dip, fault) for dip in self.dips if (fault := slow_runs_since(dip, self.runs_since_a_dip)))
        dip, self.fault = next(found, (None, None))
        if dip is None or self.fault is None:
            return False
        nights = [night for night in self.runs_since_a_dip if night >= dip.night]
        for night in nights:
            runs = self.fault.lifted(self.runs_since_a_dip[night], dip.baseline)
            self.values[night], _ = settled(runs, dip.noise, dip.baseline)
            self._raise_first_run(night, runs[0] - self.runs_since_a_dip[night][0])
        self.level, self.low_nights = [*dip.reference, *nights], self.low_nights.difference(nights)
        self.drops = [drop for drop in self.drops if drop.confirmed < dip.night]
        self._add(Drop(dip.night, self.nights - 1, dip.reference, dip.noise, self.fault))
        self.dips, self.runs_since_a_dip, self.fast_nights = [], {}, {}
        return True

    def _raise_first_run(self, night: int, by: float) -> None:
        """Correct the differences that the night's first run is part of, since the fault is no noise."""
        at = night - self.nights
        for differences, ahead in ((self.steps, 1), (self.strides, _STRIDE_NIGHTS)):
            differences[at] += by
            if at + ahead < 0:
                differences[at + ahead] -= by
        if at >= -_STRIDE_NIGHTS:
            self.first_runs[at] += by

    def _follow_fault(self, fault: SlowRuns, reading: Reading) -> None:
        self.fast_nights = {} if reading.was_lifted else {**self.fast_nights, self.nights - 1: len(reading.runs)}
        if sum(self.fast_nights.values()) >= fault.fast_runs_to_end:
            for drop in (drop for drop in self.drops if drop.slow_runs and drop.closed is None):
                self._end(drop, min(self.fast_nights))
            self.fault, self.fast_nights = None, {}

    def explain(self) -> None:
        """Note that the cluster caused the latest drop, so that no later slow run is taken for more of it."""
        for drop in self.open_drops[-1:]:
            drop.is_explained, self.dips, self.runs_since_a_dip = True, [], {}

    def accept(self) -> None:
        """Make the latest night the level, with the nights before it that are as slow."""
        night, reading = self.nights - 1, self.latest
        if not self.open_drops or (reading.is_low and not reading.shift):
            self.level = [night]
        for drop in (drop for drop in self.drops if drop.closed is None):
            drop.closed, drop.seen_closed, drop.is_accepted = night, night, True
        self.dips, self.runs_since_a_dip = [], {}

    def copy(self) -> "Tracker":
        parts = {name: copy(part) for name, part in vars(self).items()}
        return replace(Tracker(**parts), drops=[copy(drop) for drop in self.drops])

    def forget(self, keep: Collection[int]) -> None:
        """Discard all that no later night can need, but for the nights in `keep`."""
        self.level = self.level[-_MEMORY_NIGHTS:]
        kept = {*keep, *self.level, *self.runs_since_a_dip}
        kept.update(*(drop.reference for drop in self.drops), *(dip.reference for dip in self.dips))
        self.readings = {}
        self.values = {night: value for night, value in self.values.items() if night in kept}
        self.weights = {night: weight for night, weight in self.weights.items() if night in kept}
        self.low_nights &= kept
        self.steps, self.strides = (each[-NOISE_NIGHTS - _UNSETTLED_NIGHTS :] for each in (self.steps, self.strides))
