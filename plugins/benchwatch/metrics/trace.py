"""What every format is read into: the steps that a trainer logged, in the order it logged them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import NamedTuple, Self

from benchwatch.metrics.shelf import Shelved
from benchwatch.model.fields import StepRange


@dataclass(frozen=True)
class Format:
    name: str
    framework: str
    counts_from: int
    warmup_steps: int
    """After each start, these hold compilation, or an average that includes it."""
    logs_every_step: bool = False
    averages_over: int = 1
    """A slow step shows in this many logged times."""
    digits: int = 4
    """Of a step's time, roughly. A run that was logged in several formats is read from the one with the most."""

    @property
    def rank(self) -> tuple[int, str]:
        return -self.digits, self.name


@dataclass(frozen=True)
class Config:
    """What the log says about its own run."""

    global_batch_size: int | None = None
    sequence_length: int | None = None
    optimizer: str | None = None
    precision: str | None = None
    final_step: int | None = None
    profiler_steps: StepRange | None = None
    writes_xplane: bool | None = None

    def completed_by(self, other: "Config") -> Self:
        unknown = [each.name for each in fields(self) if getattr(self, each.name) is None]
        return replace(self, **{name: getattr(other, name) for name in unknown})


class Fold(NamedTuple):
    """Steps that are not listed one by one: see `folds.py`."""

    steps: int
    slowest: tuple[int, float]
    columns: Mapping[str, Shelved]


@dataclass(slots=True)
class Step:
    number: int
    seconds: float | None = None
    loss: float | None = None
    tflops_per_gpu: float | None = None
    tokens_per_s_per_gpu: float | None = None
    diverged: bool = False
    """A gradient norm or a counter shows NaN, whatever the loss says."""
    disturbed: bool = False
    """The log itself marks it as untypical: batch ramp-up, or the profiler's start or end."""
    restarted: bool = False
    host: str = ""
    config: Config = Config()
    fold: Fold | None = None
    """The steps between the one before it and itself."""

    @property
    def stands_for(self) -> int:
        return 1 + self.fold.steps if self.fold else 1


@dataclass
class Trace:
    format: Format
    source: Path
    steps: list[Step] = field(default_factory=list)
    config: Config = Config()
    unnumbered_tflops: list[float] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def last_step(self) -> int:
        return self.steps[-1].number if self.steps else -1
