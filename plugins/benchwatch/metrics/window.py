"""Chooses the window of steps that is measured, and checks that the log shows a whole run."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import sub

from benchwatch.metrics.trace import Trace
from benchwatch.model.fields import StepRange

# Clocks and allocators settle well after compilation, and MaxText profiles steps 1 to 7 by default.
SETTLING_STEPS = 10
# A short run skips fewer of the settling steps, so that this many remain.
WANTED_STEPS = 5


def default_window(trace: Trace, profiled: StepRange | None) -> StepRange | None:
    """Return the longest stretch of steps without warm-up, a restart or the profiler, or None if there is none."""
    numbers, is_typical = trace.steps.numbers, list(_are_typical(trace, profiled))
    groups = groupby(range(len(numbers)), key=is_typical.__getitem__)
    stretches = [[numbers[at] for at in positions] for typical, positions in groups if typical]
    if not stretches:
        return None
    longest = max(reversed(stretches), key=len)
    before = [number for number in numbers if number < longest[0]]
    settled = min(numbers[0] + SETTLING_STEPS, longest[-WANTED_STEPS:][0])
    # A format without warm-up steps may have nothing before the stretch.
    return StepRange(max(before[-1] + 1, settled) if before else settled, longest[-1])


def _are_typical(trace: Trace, profiled: StepRange | None) -> Iterator[bool]:
    steps = trace.steps
    slowed = range(profiled.first, profiled.last + trace.format.averages_over) if profiled else ()
    warm_from = steps.numbers[0] + trace.format.warmup_steps
    for number, restarted, disturbed in zip(steps.numbers, steps.restarted, steps.disturbed, strict=True):
        if restarted:
            warm_from = number + trace.format.warmup_steps
        yield number >= warm_from and not disturbed and number not in slowed


def logging_interval(trace: Trace) -> int:
    if trace.format.logs_every_step or len(trace.steps) < 2:
        return 1
    numbers = trace.steps.numbers
    return Counter[int](map(sub, numbers[1:], numbers)).most_common(1)[0][0]


def problems_of(trace: Trace, window: StepRange | None, final_step: int | None) -> Iterator[str]:
    """Yield each reason why this is not the log of a whole run."""
    steps, interval = trace.steps, logging_interval(trace)
    needed = max(final_step or 0, window.last if window else 0)
    if trace.last_step + interval <= needed:
        yield f"the run ended at step {trace.last_step}, before step {needed}"
    if window is None:
        yield (
            f"none of the {len(steps)} logged steps is past warm-up and profiling; run more steps, or name the window"
        )
        return
    first, last = window
    inside = [number for number in steps.numbers if first <= number <= last]
    for earlier, later in pairwise([first - 1, *inside, min(last, trace.last_step) + 1]):
        if later - earlier > interval:
            missing = f"step {later - 1}" if later - earlier == 2 else f"steps {earlier + 1} to {later - 1}"
            yield f"the window {window} has a gap: the log lacks {missing}"
            return
