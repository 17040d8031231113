"""From the layouts' measured capacities to replicas and cost."""

import math
from collections.abc import Sequence
from typing import Literal

from benchwatch.model.fields import Record
from benchwatch.recipes.dynamo.layout import Layout, Strategy


class Capacity(Record):
    """Of one worker in one role. The figures are those of its best load within the targets."""

    role: str
    strategy: Strategy
    gpus: int
    concurrency: int | None = None
    requests_per_s: float | None = None
    tokens_per_s_per_gpu: float | None = None
    latencies: dict[str, float] = {}
    note: str
    """What ended its search."""
    replicas: int | None = None

    @property
    def layout(self) -> Layout:
        return Layout(self.strategy, self.gpus)


class Advice(Record):
    outcome: Literal["found", "missed", "budget", "failed"]
    sentence: str
    roles: list[Capacity] = []
    """The recommended layout of each, or none at all."""
    gpus: int | None = None
    cost_per_million_tokens: float | None = None
    """Of output, at the request rate; without one, at the utilization."""
    manifest: str | None = None
    candidates: list[Capacity]
    gpu_hours: float


def best_of_each_role(capacities: Sequence[Capacity]) -> list[Capacity]:
    """Of two that are as good, the smaller scales in finer steps."""
    ranked = sorted(capacities, key=lambda each: (each.tokens_per_s_per_gpu or 0, -each.gpus))
    best = {each.role: each for each in ranked}
    roles = dict.fromkeys(each.role for each in capacities)
    return [best[role] for role in roles] if all(each.requests_per_s for each in best.values()) else []


def with_replicas(roles: Sequence[Capacity], request_rate: float | None, utilization: float) -> list[Capacity]:
    needs = [(request_rate or 0) / (utilization * (each.requests_per_s or math.inf)) for each in roles]
    return [each.with_(replicas=max(1, math.ceil(round(need, 6)))) for each, need in zip(roles, needs, strict=True)]


def gpu_seconds_a_request(roles: Sequence[Capacity], request_rate: float | None, utilization: float) -> float:
    if request_rate:
        return sum(each.gpus * (each.replicas or 0) for each in roles) / request_rate
    return sum(each.gpus / (utilization * (each.requests_per_s or math.inf)) for each in roles)
