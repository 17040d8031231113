"""Untangles step numbers that repeat: other hosts' echoes, restarts, and separate runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from benchwatch.metrics.folds import by_host, length_of, unfolded
from benchwatch.metrics.trace import Step, Trace
from benchwatch.model.fields import StepRange


@dataclass
class _Stream:
    """Rising step numbers, as one process logs them, and where in the file they stand."""

    start: int
    end: int
    steps: list[Step]


def split_runs(trace: Trace) -> list[Trace]:
    """A count that starts over is a new run; one that resumes part-way is a restart of the same run."""
    steps = max(by_host(trace.steps), key=lambda own: (own[-1].number, length_of(own)), default=[])
    steps = with_rates(steps, trace.unnumbered_tflops)
    runs: list[list[Step]] = []
    repeated = _repeated_in(steps)
    for episode in _episodes(unfolded(steps, [repeated])) if repeated else filter(None, [steps]):
        if runs and episode[0].number > runs[-1][0].number:
            runs[-1] = resumed(runs[-1], episode)
        else:
            runs.append(episode)
    return [replace(trace, steps=run, config=run[-1].config) for run in runs] or [trace]


def resumed(earlier: Sequence[Step], later: Sequence[Step]) -> list[Step]:
    """The later try's steps replace the ones it repeats."""
    start = later[0].number
    kept = [step for step in unfolded(earlier, [StepRange(start, start)]) if step.number < start]
    return [*kept, replace(later[0], restarted=True), *later[1:]]


def with_rates(steps: list[Step], rates: Sequence[float]) -> list[Step]:
    """Megatron-Bridge's rates have no step number, so they are used only if there is one for each step."""
    if rates and len(rates) == length_of(steps):
        steps = unfolded(steps, [StepRange(0, max(step.number for step in steps))])
        for step, rate in zip(steps, rates, strict=True):
            step.tflops_per_gpu = step.tflops_per_gpu or rate
    return steps


def _repeated_in(steps: Sequence[Step]) -> StepRange | None:
    """Outside it, the numbers only rise."""
    numbers = [step.number for step in steps]
    falls = [
        (number, most) for number, most in zip(numbers[1:], accumulate(numbers, max), strict=False) if number <= most
    ]
    return StepRange(min(falls)[0], falls[-1][1]) if falls else None


def _streams(steps: Sequence[Step]) -> list[_Stream]:
    streams: list[_Stream] = []
    by_last_step: dict[int, list[_Stream]] = {}
    for position, step in enumerate(steps):
        before = max((last for last in by_last_step if last < step.number), default=None)
        if before is None:
            streams.append(stream := _Stream(position, position, []))
        else:
            stream = by_last_step[before].pop()
            if not by_last_step[before]:
                del by_last_step[before]
        stream.steps.append(step)
        stream.end = position
        by_last_step.setdefault(step.number, []).append(stream)
    return streams


def _episodes(steps: Sequence[Step]) -> list[list[Step]]:
    """Streams that interleave are hosts of one job; streams that follow each other are separate starts."""
    episodes: list[dict[int, Step]] = []
    end = -1
    for stream in _streams(steps):
        if stream.start > end and not (episodes and _echoes(stream, episodes[-1])):
            episodes.append({})
        end = max(end, stream.end)
        for step in stream.steps:
            kept = episodes[-1].setdefault(step.number, step)
            kept.diverged |= step.diverged or not math.isfinite(step.loss or 0)
    return [[episode[number] for number in sorted(episode)] for episode in episodes]


def _echoes(stream: _Stream, episode: dict[int, Step]) -> bool:
    """A lone step that was just logged, with the same loss."""
    step = stream.steps[0]
    seen = episode.get(step.number)
    return len(stream.steps) == 1 and seen is not None and step.loss is not None and seen.loss == step.loss
