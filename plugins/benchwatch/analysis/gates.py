"""The metrics that are judged."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from benchwatch.model.metrics import BUILT_IN
from benchwatch.model.row import Row


def in_digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


class Gate(NamedTuple):
    metric: str
    title: str
    unit: str

    @property
    def _sign(self) -> int:
        return 1 if (BUILT_IN[self.metric].better == "higher") else -1

    def score(self, row: Row) -> float:
        """A logarithm for which higher is better, so that every metric is judged alike."""
        return self._sign * math.log(row.metrics[self.metric])

    def value(self, score: float) -> float:
        return math.exp(self._sign * score)

    def change(self, before: float, after: float) -> float:
        """Of the metric itself, between two scores."""
        return math.expm1(self._sign * (after - before))

    def figure(self, score: float) -> str:
        return f"{in_digits(self.value(score))} {self.unit}"

    def movement(self, before: float, after: float, margin: float) -> str:
        low, high = sorted(self.change(before, after + side) for side in (-margin, margin))
        return (
            f"{self.title} {self.change(before, after):+.1%} (95% interval {low:+.1%} to {high:+.1%}), "
            f"from {self.figure(before)} to {self.figure(after)}"
        )


# MFU is not among them: its FLOP convention changes between images.
GATES = (
    Gate("step_time_s", "step time", "s"),
    Gate("output_tokens_per_s", "throughput", "tokens/s"),
    Gate("ttft_p50_ms", "median TTFT", "ms"),
    Gate("tpot_p50_ms", "median TPOT", "ms"),
)


def gates_of(row: Row, among: Sequence[Gate] = GATES) -> list[Gate]:
    return [gate for gate in among if row.status == "ok" and (row.metrics.get(gate.metric) or 0) > 0]
