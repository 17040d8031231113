"""Ordinary steps in a row are kept as the first, the last and a `Fold`: millions of `Step`s take gigabytes.

Whoever is about to cut a list of steps, or to look at each step in a range, unfolds it there first.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import attrgetter

from benchwatch.metrics.shelf import Shelf
from benchwatch.metrics.trace import Fold, Step
from benchwatch.model.fields import StepRange

FIGURES = ("seconds", "tflops_per_gpu", "tokens_per_s_per_gpu", "loss")
_figures_of = attrgetter(*FIGURES)


def folded(first: int, columns: Mapping[str, Sequence[bytes]], shelf: Shelf) -> list[Step]:
    """`columns` are named as in `Step`. They hold a finite number for each of three or more steps from `first` on."""
    ends = [Step(first), Step(first + len(columns["seconds"]) - 1)]
    for name, texts in columns.items():
        setattr(ends[0], name, float(texts[0]))
        setattr(ends[1], name, float(texts[-1]))
    times = columns["seconds"][1:-1]
    slowest = max(set(times), key=float)
    packed = {name: shelf.put(b" ".join(texts[1:-1])) for name, texts in columns.items()}
    ends[1].fold = Fold(len(times), (first + 1 + times.index(slowest), float(slowest)), packed)
    return ends


def by_host(steps: Iterable[Step]) -> Collection[list[Step]]:
    found = defaultdict(list)
    for step in steps:
        found[step.host].append(step)
    return found.values()


def compacted(steps: Iterable[Step], shelf: Shelf) -> Iterator[Step]:
    """Host by host, with each stretch of ordinary steps folded."""
    for own in by_host(steps):
        for likeness, group in groupby(enumerate(own), key=lambda each: _likeness(*each)):
            alike = [step for _, step in group]
            if likeness is None or len(alike) < 3:
                yield from alike
                continue
            columns = zip(FIGURES, zip(*map(_figures_of, alike), strict=True), strict=True)
            texts = {name: [b"%r" % each for each in values] for name, values in columns if values[0] is not None}
            for end in folded(alike[0].number, texts, shelf):
                yield replace(end, host=alike[0].host, config=alike[0].config)


def _likeness(position: int, step: Step) -> object:
    """The same for neighbours that can share a fold, and None for a step that must stay."""
    figures = _figures_of(step)
    if step.fold or step.diverged or step.disturbed or not step.seconds:
        return None
    if not math.isfinite(sum(filter(None, figures))):
        return None
    return step.number - position, step.config, [each is None for each in figures]


def _texts(fold: Fold, name: str) -> list[bytes]:
    return fold.columns[name].read().split() if name in fold.columns else []


def unfolded(steps: Sequence[Step], ranges: Collection[StepRange]) -> list[Step]:
    """With no fold left that reaches into one of the ranges, even by one of its ends."""
    opened = []
    for step in steps:
        before = step.number - step.stands_for
        if (fold := step.fold) and any(each.first <= step.number and before <= each.last for each in ranges):
            step = replace(step, fold=None)
            inside = [
                Step(number, disturbed=step.disturbed, host=step.host, config=step.config)
                for number in range(before + 1, step.number)
            ]
            for name in fold.columns:
                for each, text in zip(inside, _texts(fold, name), strict=True):
                    setattr(each, name, float(text))
            opened += inside
        opened.append(step)
    return opened


def length_of(steps: Iterable[Step]) -> int:
    return sum(step.stands_for for step in steps)


def tally(steps: Sequence[Step], name: str) -> Counter[float]:
    """How many of the steps have each value of that figure."""
    counts = Counter(value for step in steps if (value := getattr(step, name)) is not None)
    written = Counter(chain.from_iterable(_texts(step.fold, name) for step in steps if step.fold))
    for text, count in written.items():
        counts[float(text)] += count
    return counts
