"""The data that every load generator's result is read into."""

import math
from dataclasses import dataclass, field
from typing import Any

from benchwatch.metrics.formats.lines import number
from benchwatch.model.serving import Point


@dataclass
class Report:
    format: str
    load_generator: str
    source: str = ""
    figures: dict[str, float | None] = field(default_factory=dict)
    """The measured values, by the names of the built-in metrics."""
    point: Point = field(default_factory=Point)
    """The load that was asked for, as far as the file says."""
    requested: int | None = None
    """How many requests were to be sent, if a count alone ended the run."""
    min_output_share: float = 0.5
    """A mean output shorter than this share of `point.osl` shows streams that were cut."""
    successes: int | None = None
    failures: int | None = None
    errors: list[tuple[str, int]] = field(default_factory=list)
    mean_concurrency: float | None = None
    cancelled: str | None = None
    problems: list[str] = field(default_factory=list)


def non_negative(value: Any, scale: float = 1) -> float | None:
    """Return the value times `scale`, or None unless it is a finite number from 0 up."""
    found = number(value)
    return found * scale if found is not None and math.isfinite(found) and found >= 0 else None
