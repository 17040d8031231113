"""What a run's loss says: whether training diverged, where the loss ended, and its curve."""

import json
import math
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter

from benchwatch.metrics.trace import Steps
from benchwatch.model.metrics import in_digits

LASTING_STEPS = 10
"""A loss that is too high for fewer logged steps than this is a passing spike."""
_LIMIT_FACTOR, _LIMIT_MARGIN = 3, 10
_CURVE_POINTS = 100


@dataclass
class DivergenceCheck:
    """Follows one log step by step, so that a running workload and a finished log are held to the same rule."""

    start: tuple[int, float] | None = None
    """The first step that logged a loss other than 0, and that loss. Trainers print 0 where they have none."""
    _bad_steps: set[int] = field(default_factory=set)
    """The latest steps in a row whose loss is too high. It is a set, since several hosts may log each step."""

    def problem_at(self, number: int, loss: float | None, diverged: bool, skipped: bool) -> str | None:
        """Take the next logged step, and return a sentence if it shows that training has diverged."""
        is_finite = loss is None or math.isfinite(loss)
        if not is_finite and not skipped:
            return f"training diverged: the loss is {loss} at step {number}"
        if diverged:
            return f"training diverged: a NaN was logged at step {number}"
        if loss is None:
            return None
        if not is_finite:
            if self._lasts(number):
                return f"training diverged: every logged step from {min(self._bad_steps)} to {number} skipped a NaN"
            return None
        # A count that starts over is another run, which has its own starting level.
        if loss and (self.start is None or number <= self.start[0]):
            self.start = number, loss
        level = self.start[1] if self.start else 0
        if loss <= level + _LIMIT_MARGIN or loss <= _LIMIT_FACTOR * level:
            self._bad_steps.clear()
        elif self._lasts(number):
            limit = max(level + _LIMIT_MARGIN, _LIMIT_FACTOR * level)
            return (
                f"training diverged: the loss started at {in_digits(level)}, stayed above {in_digits(limit)} "
                f"from step {min(self._bad_steps)} on, and is {in_digits(loss)} at step {number}"
            )
        return None

    def _lasts(self, number: int) -> bool:
        self._bad_steps.add(number)
        return len(self._bad_steps) >= LASTING_STEPS


def divergence_in(steps: Steps) -> str | None:
    """Return a sentence on the first step that shows that training diverged, or None if it did not."""
    # Most runs never come near their limit, and seeing that takes a fraction of the time of following them.
    losses = list(filter(None, steps.losses)) or [0]
    is_calm = math.isfinite(sum(losses)) and max(losses) <= min(losses) + _LIMIT_MARGIN
    if is_calm and not any(steps.diverged):
        return None
    problems = map(DivergenceCheck().problem_at, steps.numbers, steps.losses, steps.diverged, steps.skipped)
    return next(filter(None, problems), None)


def final_loss(steps: Steps) -> float | None:
    """Return the lowest of the last ten logged losses, which only a lasting rise can raise."""
    losses = (
        loss if math.isfinite(loss) else math.inf
        for loss, skipped in zip(reversed(steps.losses), reversed(steps.skipped), strict=True)
        if loss is not None and (not skipped or math.isfinite(loss))
    )
    latest = list(islice(losses, 2 * LASTING_STEPS))
    # The first half of a short run is no part of its end.
    return min(latest[: math.ceil(len(latest) / 2)], default=None)


def loss_curve(steps: Steps) -> str | None:
    """Return steps and their losses as JSON pairs. A long run keeps its ends and the highest of every few steps."""
    pairs = zip(steps.numbers, steps.losses, strict=True)
    points = [(number, loss) for number, loss in pairs if loss is not None and math.isfinite(loss)]
    if len(points) > _CURVE_POINTS:
        first, *inner, last = points
        few = math.ceil(len(inner) / (_CURVE_POINTS - 2))
        points = [first, *(max(inner[at : at + few], key=itemgetter(1)) for at in range(0, len(inner), few)), last]
    rounded = [(number, float(f"{loss:.5g}") if abs(loss) < 1e300 else loss) for number, loss in points]
    return json.dumps(rounded, separators=(",", ":")) if points else None
