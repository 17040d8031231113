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

    requests_per_s: float | None = None
    output_tokens_per_s: float | None = None
    output_tokens_per_s_per_gpu: float | None = None
    output_tokens_per_s_per_decode_gpu: float | None = None
    output_tokens_per_s_per_user: float | None = None
    goodput_per_s: float | None = None
    error_rate: float | None = None
    ttft_mean_ms: float | None = None
    ttft_p50_ms: float | None = None
    ttft_p99_ms: float | None = None
    tpot_mean_ms: float | None = None
    tpot_p50_ms: float | None = None
    tpot_p99_ms: float | None = None
    latency_mean_ms: float | None = None
    latency_p50_ms: float | None = None
    latency_p99_ms: float | None = None
    input_tokens_mean: float | None = None
    output_tokens_mean: float | None = None
    cost_per_million_tokens: float | None = None
    time_to_ready_s: float | None = None
    load_startup_s: float | None = None

    time_to_scale_s: float | None = None
    scaling_ttft_p50_ms: float | None = None
    scaling_ttft_p99_ms: float | None = None
    scaling_latency_p50_ms: float | None = None
    scaling_latency_p99_ms: float | None = None
    gpus_mean: float | None = None


def is_better_higher(metric: str) -> bool:
    return "_per_s" in metric or metric in ("tflops_per_gpu", "mfu")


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

    load_generator: str | None = None
    isl: int | None = None
    osl: int | None = None
    concurrency: int | None = None
    request_rate: float | None = None
    phase: str | None = None
    phase_number: int | None = None
    cached_prompts: bool | None = None
    requests: int | None = None


class ReplicaColumns(Record):
    replicas: str | None = None
    replicas_met: bool | None = None
    flaps: int | None = None
    replica_timeline: str | None = None


class Scaled(ReplicaColumns):
    """What the replicas did in a phase."""

    missed: str | None = None
    warning: str | None = None
    extra_gpu_hours: float = 0
    """Beyond those of the GPUs that it was launched with; below 0 if it shrank."""


class Measurement(Basis):
    scaled: Scaled | None = None
    source: str | None = None
    profiled: bool = False
    problems: list[str] = []
    warnings: list[str] = []
    metrics: Metrics = Metrics()
    step_times: list[tuple[int, float]] = []
    """For a chart: of a long run, the slowest of each few."""

    @property
    def valid(self) -> bool:
        return not self.problems


class Measured(Record):
    """A run's measurements, by point."""

    points: dict[str, Measurement] = {}
