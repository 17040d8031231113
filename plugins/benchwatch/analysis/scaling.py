"""Measures one phase of a staged load: how the replicas changed, and the latency of requests in the meantime."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from benchwatch.model.measurement import Scaled
from benchwatch.model.scaling import Scaling, Stretch, Timeline, format_replicas

Timing = tuple[float, float | None, float]
"""One request's start in seconds since 1970, and its TTFT and total latency in milliseconds."""


@dataclass(frozen=True)
class Span:
    """The times of a phase. Its load runs from `began` to `ended`, and its pause from then until `rested`."""

    began: dt.datetime
    ended: dt.datetime
    rested: dt.datetime


def expectation_missed(wanted: dict[str, int], found: dict[str, int], when: str) -> str:
    return (
        f"{when} it should have {format_replicas(wanted)}, but had {format_replicas(dict.fromkeys(wanted, 0) | found)}"
    )


def _within(timeline: Timeline, first: dt.datetime, last: dt.datetime) -> list[Stretch]:
    """Return the stretches that overlap the time from `first` to `last`. A stretch lasts until the next one begins."""
    begun = [max(1, sum(each.since <= moment for each in timeline.stretches)) for moment in (first, last)]
    return timeline.stretches[begun[0] - 1 : begun[1]]


def _changes(stretches: Sequence[Stretch]) -> list[Stretch]:
    return [after for before, after in pairwise(stretches) if before.ready != after.ready]


def _flaps(stretches: Sequence[Stretch]) -> int:
    """Count how often a role turned from growing to shrinking, or back."""
    reversals = 0
    for role in {role for each in stretches for role in each.ready}:
        counts = [each.ready.get(role, 0) for each in stretches]
        rises = [after > before for before, after in pairwise(counts) if after != before]
        reversals += sum(one != other for one, other in pairwise(rises))
    return reversals


def gpu_seconds(timeline: Timeline, first: dt.datetime, last: dt.datetime) -> float:
    """Return the GPU-seconds that the server held between `first` and `last`."""
    stretches = _within(timeline, first, last)
    spans = zip(stretches, pairwise([first, *(each.since for each in stretches[1:]), last]), strict=True)
    return sum(each.gpus * (end - start).total_seconds() for each, (start, end) in spans)


def _longest_unwatched(timeline: Timeline, span: Span) -> dt.timedelta:
    """Return the longest time during the phase in which the replicas were not sampled."""
    stretches = _within(timeline, span.began, span.rested)
    ends = [span.began, *(max(each.until, span.began) for each in stretches)]
    starts = [*(each.since for each in stretches), span.rested]
    return max(start - end for end, start in zip(ends, starts, strict=True))


def format_timeline(timeline: Timeline, start: dt.datetime) -> str:
    """Return the changes of replicas as text, with each time in seconds after `start`."""
    steps = [*timeline.stretches[:1], *_changes(timeline.stretches)]
    return ", ".join(
        f"{format_replicas(each.ready)} at {max(0, (each.since - start).total_seconds()):.0f}s" for each in steps
    )


def _latencies(timings: Sequence[Timing], until: dt.datetime) -> dict[str, float]:
    """Return the percentiles of TTFT and latency over the requests that started by `until`."""
    import numpy as np

    early = [each for each in timings if each[0] <= until.timestamp()]
    values = {"ttft": [each[1] for each in early if each[1] is not None], "latency": [each[2] for each in early]}
    return {
        f"scaling_{name}_p{rank}_ms": float(np.percentile(samples, rank))
        for name, samples in values.items()
        for rank in (50, 99)
        if samples
    }


def measure_phase(
    span: Span, timeline: Timeline, scaling: Scaling, wanted: dict[str, int], timings: Sequence[Timing]
) -> tuple[Scaled, dict[str, float | None]]:
    """Return whether the phase reached the `wanted` replicas, and its scaling metrics.

    It is enough to have them when the load ends or at any time in the pause, because an autoscaler is right to scale
    down during a pause.
    """
    under_load, resting = _within(timeline, span.began, span.ended), _within(timeline, span.ended, span.rested)
    met = next((each for each in resting if each.has(wanted) and each.until >= span.ended - scaling.longest_gap), None)
    judged = [*under_load, *resting[1 : resting.index(met) + 1 if met else None]]
    scaled = Scaled(replica_timeline=Timeline(stretches=[*under_load, *resting[1:]]).model_dump_json())
    if met:
        scaled = scaled.with_(replicas=format_replicas(met.ready), replicas_met=True if wanted else None)
    if (unwatched := _longest_unwatched(timeline, span)) > scaling.longest_gap:
        gap = f"its replicas were not watched for {unwatched.total_seconds():.0f}s"
        is_unproven = (wanted and not met) or scaling.max_flaps is not None
        return scaled.with_(missed=gap if is_unproven else None, warning=gap), {}
    flaps, missed = _flaps(under_load), None
    if not met:
        missed = expectation_missed(wanted, resting[-1].ready, "after this phase")
        scaled = scaled.with_(replicas=format_replicas(resting[-1].ready), replicas_met=False)
    elif scaling.max_flaps is not None and flaps > scaling.max_flaps:
        missed = f"its replicas flapped {flaps} times, and `max_flaps` is {scaling.max_flaps}"
    metrics: dict[str, float | None] = {
        "gpus_mean": gpu_seconds(timeline, span.began, span.ended) / (span.ended - span.began).total_seconds() or None
    }
    for last in _changes(judged)[-1:] if met else ():
        metrics |= {"time_to_scale_s": (last.since - span.began).total_seconds(), **_latencies(timings, last.since)}
    return scaled.with_(flaps=flaps, missed=missed), metrics
