"""Defines the load that each role of a deployment is measured with, and the latency limits that it must meet."""

from collections.abc import Mapping
from dataclasses import dataclass

from benchwatch.model.row import Row
from benchwatch.model.serving import Point
from benchwatch.sizing.layouts import Candidate
from benchwatch.sizing.search import Reading

_PREFILL_OSL = 2


@dataclass(frozen=True)
class Role:
    name: str
    shape: Point
    limits: Mapping[str, float]

    def point_at(self, concurrency: int) -> Point:
        return self.shape.with_(concurrency=concurrency)

    def measured_by(self, row: Row) -> bool:
        return bool(row.concurrency) and row.point == self.point_at(row.concurrency or 0).name

    def first_guess(self, candidate: Candidate, ceiling: int) -> int:
        """Return the concurrency to try in the first round, besides 1."""
        if self.name == "prefill":  # One prompt keeps a worker busy, but with `dep` each GPU takes its own.
            return 2 * (candidate.gpus if candidate.strategy == "dep" else 1)
        return min(32, max(2, ceiling // 2))

    def reading(self, row: Row) -> Reading:
        if row.status != "ok" or not row.metrics.get("requests_per_s") or self.limits.keys() - row.metrics.keys():
            return Reading(None)
        worst = max(row.metrics[metric] / limit for metric, limit in self.limits.items())
        return Reading(worst, row.metrics["requests_per_s"])

    def tokens_per_s(self, requests_per_s: float) -> float:
        """Return the rate of the tokens that the role works on: input tokens for prefill, and otherwise output."""
        return requests_per_s * ((self.shape.isl if self.name == "prefill" else self.shape.osl) or 0)


def roles_for(isl: int, osl: int, ttft: Mapping[str, float], tpot: Mapping[str, float], *, apart: bool) -> list[Role]:
    """Return the roles to measure: prefill and decode if they run `apart`, and otherwise one worker.

    A decode worker gets its KV cache from a prefill worker, so it is measured with prompts that it has already cached.
    """
    if not apart:
        return [Role("worker", Point(isl=isl, osl=osl), {**ttft, **tpot})]
    return [
        Role("prefill", Point(isl=isl, osl=_PREFILL_OSL), ttft),
        Role("decode", Point(isl=isl, osl=osl, cached_prompts=True), tpot),
    ]
