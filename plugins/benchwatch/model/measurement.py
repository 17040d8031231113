"""What was measured. An unknown figure is None, never a guess."""

from typing import Literal

from benchwatch.model.fields import Record

FlopsSource = Literal["log", "recipe", "shape"]


class Metrics(Record):
    step_time_s: float | None = None
    step_time_mean_s: float | None = None
    step_time_stdev_s: float | None = None
    step_time_min_s: float | None = None
    step_time_max_s: float | None = None
    tokens_per_s: float | None = None
    tokens_per_s_per_gpu: float | None = None
    tflops_per_gpu: float | None = None
    mfu: float | None = None


class Basis(Record):
    """What the metrics were worked out from, without which two MFUs cannot be compared."""

    format: str | None = None
    framework: str | None = None
    precision: str | None = None
    global_batch_size: int | None = None
    sequence_length: int | None = None
    optimizer: str | None = None
    window_first: int | None = None
    window_last: int | None = None
    last_step: int | None = None
    flops_source: FlopsSource | None = None
    flops_per_sample: float | None = None
    peak_tflops: float | None = None


class Measurement(Basis):
    source: str | None = None
    profiled: bool = False
    problems: list[str] = []
    warnings: list[str] = []
    metrics: Metrics = Metrics()

    @property
    def valid(self) -> bool:
        return not self.problems
