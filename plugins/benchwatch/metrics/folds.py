"""A thousand ordinary steps in a row are kept as the first, the last and a `Fold`: millions of `Step`s take gigabytes.

Whoever is about to cut a list of steps, or to look at each step in a range, unfolds it there first.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from benchwatch.metrics.shelf import Shelf
from benchwatch.metrics.trace import Fold, Step
from benchwatch.model.fields import StepRange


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


def _texts(fold: Fold, name: str) -> list[bytes]:
    return fold.columns[name].read().split() if name in fold.columns else []


def unfolded(steps: Sequence[Step], ranges: Collection[StepRange]) -> list[Step]:
    """With no fold left that reaches into one of the ranges, even by one of its ends."""
    opened = []
    for step in steps:
        before = step.number - step.stands_for
        if (fold := step.fold) and any(each.first <= step.number and before <= each.last for each in ranges):
            step = replace(step, fold=None)
            inside = [Step(number, host=step.host, config=step.config) for number in range(before + 1, step.number)]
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
