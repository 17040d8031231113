"""What every format is read into: the steps that a trainer logged, in the order it logged them."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Self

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
