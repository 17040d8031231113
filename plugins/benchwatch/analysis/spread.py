"""What repeats of one image say about a metric."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Self

from benchwatch.model.fields import Record


def _student(confidence: float, degrees: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, (1 + confidence) / 2))


class Spread(Record):
    runs: int
    mean: float
    stdev: float
    low: float
    """The lower end of the 95% confidence interval of the mean."""
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        mean, deviation = fmean(values), stdev(values)
        margin = _student(0.95, len(values) - 1) * deviation / math.sqrt(len(values))
        return cls(runs=len(values), mean=mean, stdev=deviation, low=mean - margin, high=mean + margin)

    @property
    def relative(self) -> str:
        """The standard deviation as a percentage of the mean or, if the mean is zero, by itself."""
        return f"{self.stdev / abs(self.mean):.2%}" if self.mean else f"{self.stdev:.3g}"

    def differs_from(self, other: "Spread", min_change: float, comparisons: int) -> bool:
        """Apply Welch's test, with one false finding in a hundred over all `comparisons`."""
        if abs(self.mean - other.mean) <= min_change * abs(other.mean):
            return False
        variances = [(each.stdev**2 / each.runs, each.runs - 1) for each in (self, other)]
        total = sum(variance for variance, _ in variances)
        if not total:
            return True
        degrees = 1 / sum((variance / total) ** 2 / own for variance, own in variances)
        return abs(self.mean - other.mean) > _student(1 - 0.01 / comparisons, degrees) * math.sqrt(total)
