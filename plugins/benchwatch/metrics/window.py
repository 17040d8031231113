"""Which steps count, and whether the log proves that they all ran."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

from benchwatch.metrics.folds import length_of, unfolded
from benchwatch.metrics.trace import Step, Trace
from benchwatch.model.fields import StepRange

# Clocks and allocators settle well after compilation, and MaxText profiles steps 1 to 7 by default.
SETTLING_STEPS = 10
WANTED_STEPS = 5


def unfolded_at_edges(trace: Trace, *ranges: StepRange | None) -> Trace:
    """Wherever a window can begin or end. The other functions here need that."""
    starts = [step.number for index, step in enumerate(trace.steps) if index == 0 or step.restarted]
    edges = [*starts, *(edge for each in ranges for edge in each or ())]
    return replace(
        trace, steps=unfolded(trace.steps, [StepRange(edge, edge + SETTLING_STEPS + WANTED_STEPS) for edge in edges])
    )


def default_window(trace: Trace, profiled: StepRange | None) -> StepRange | None:
    """The longest stretch that warm-up, restarts and the profiler leave alone."""
    marked = list(_undisturbed(trace, profiled))
    stretches = [[step for step, _ in group] for clean, group in groupby(marked, key=lambda pair: pair[1]) if clean]
    if not stretches:
        return None
    steps = max(reversed(stretches), key=length_of)
    before = [step.number for step in trace.steps if step.number < steps[0].number]
    settled = min(trace.steps[0].number + SETTLING_STEPS, steps[-WANTED_STEPS:][0].number)
    return StepRange(max(before[-1] + 1, settled), steps[-1].number)


def _undisturbed(trace: Trace, profiled: StepRange | None) -> Iterator[tuple[Step, bool]]:
    if profiled:
        profiled = StepRange(profiled.first, profiled.last + trace.format.averages_over - 1)
    warm_from = 0
    for index, step in enumerate(trace.steps):
        if index == 0 or step.restarted:
            warm_from = step.number + trace.format.warmup_steps
        in_profile = profiled is not None and profiled.holds(step.number)
        yield step, step.number >= warm_from and not step.disturbed and not in_profile


def _logging_interval(trace: Trace) -> int:
    if trace.format.logs_every_step or len(trace.steps) < 2:
        return 1
    distances: Counter[int] = Counter()
    for earlier, later in pairwise(trace.steps):
        distances[1 if later.fold else later.number - earlier.number] += later.stands_for
    return distances.most_common(1)[0][0]


def problems_of(trace: Trace, window: StepRange | None, final_step: int | None) -> Iterator[str]:
    """Why this is not the log of a whole, healthy run."""
    interval = _logging_interval(trace)
    needed = max(final_step or 0, window.last if window else 0)
    if trace.last_step + interval <= needed:
        yield f"the run ended at step {trace.last_step}, before step {needed}"
    for step in trace.steps:
        if step.diverged or not math.isfinite(step.loss or 0):
            what = "a NaN was logged" if math.isfinite(step.loss or 0) else f"the loss is {step.loss}"
            yield f"training diverged: {what} at step {step.number}"
            break
    if window is None:
        yield (
            f"none of the {length_of(trace.steps)} logged steps is past warm-up and profiling; "
            "run more steps, or name the window"
        )
        return
    inside = (step for step in trace.steps if window.holds(step.number))
    for before, step in pairwise([Step(window.first - 1), *inside, Step(min(window.last, trace.last_step) + 1)]):
        earlier, later = before.number, step.number
        if later - earlier > interval and not step.fold:
            missing = f"step {later - 1}" if later - earlier == 2 else f"steps {earlier + 1} to {later - 1}"
            yield f"the window {window} has a gap: the log lacks {missing}"
            return
