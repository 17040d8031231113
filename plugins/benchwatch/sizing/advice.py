"""Turns the measured capacities of layouts into a number of replicas and a cost."""

import math
from collections.abc import Sequence
from typing import Literal

from benchwatch.model.fields import Record
from benchwatch.recipes.dynamo.layout import Layout, Strategy


class Capacity(Record):
    """What one worker of a layout can do in one role, measured at its best load within the targets."""

    role: str
    strategy: Strategy
    gpus: int
    concurrency: int | None = None
    requests_per_s: float | None = None
    tokens_per_s_per_gpu: float | None = None
    latencies: dict[str, float] = {}
    note: str
    """Why the search for this capacity ended."""
    replicas: int | None = None

    @property
    def layout(self) -> Layout:
        return Layout(self.strategy, self.gpus)


class Advice(Record):
    """The result of a profile, as `--json` prints it."""

    outcome: Literal["found", "missed", "budget", "failed"]
    sentence: str
    roles: list[Capacity] = []
    """The recommended layout for each role. The list is empty unless every role has one."""
    gpus: int | None = None
    cost_per_million_tokens: float | None = None
    """The cost of a million output tokens at the requested rate, or without a rate at the chosen utilization."""
    manifest: str | None = None
    candidates: list[Capacity]
    gpu_hours: float


def best_of_each_role(capacities: Sequence[Capacity]) -> list[Capacity]:
    """Return the layout with the most throughput per GPU for each role, or an empty list if some role has none.

    A tie goes to the smaller layout, which scales in finer steps.
    """
    ranked = sorted(capacities, key=lambda each: (each.tokens_per_s_per_gpu or 0, -each.gpus))
    best = {each.role: each for each in ranked}
    roles = dict.fromkeys(each.role for each in capacities)
    return [best[role] for role in roles] if all(each.requests_per_s for each in best.values()) else []


def with_replicas(roles: Sequence[Capacity], request_rate: float | None, utilization: float) -> list[Capacity]:
    """Return the roles with enough replicas for `request_rate`, and at least one each."""
    needs = [(request_rate or 0) / (utilization * (each.requests_per_s or math.inf)) for each in roles]
    return [each.with_(replicas=max(1, math.ceil(round(need, 6)))) for each, need in zip(roles, needs, strict=True)]


def gpu_seconds_a_request(roles: Sequence[Capacity], request_rate: float | None, utilization: float) -> float:
    if request_rate:
        return sum(each.gpus * (each.replicas or 0) for each in roles) / request_rate
    return sum(each.gpus / (utilization * (each.requests_per_s or math.inf)) for each in roles)
