"""How metrics are titled and written for people."""

from benchwatch.analysis.gates import GATES, Gate, in_digits
from benchwatch.model.row import Row

# Shown beside the judged ones.
OTHERS = (
    Gate("tokens_per_s", "training throughput", "tokens/s"),
    Gate("tflops_per_gpu", "compute", "TFLOP/s/GPU"),
    Gate("mfu", "MFU", ""),
    Gate("ttft_p99_ms", "p99 TTFT", "ms"),
    Gate("tpot_p99_ms", "p99 TPOT", "ms"),
    Gate("latency_p50_ms", "median latency", "ms"),
    Gate("latency_p99_ms", "p99 latency", "ms"),
    Gate("cost_per_million_tokens", "cost", "a million tokens"),
    Gate("time_to_ready_s", "time to ready", "s"),
    Gate("time_to_scale_s", "time to scale", "s"),
)
SHOWN = {gate.metric: gate for gate in (*GATES, *OTHERS)}


def title_of(metric: str) -> str:
    return SHOWN[metric].title if metric in SHOWN else metric


def written(metric: str, value: float | None) -> str:
    if value is None:
        return ""
    if metric in ("mfu", "error_rate"):
        return f"{value:.1%}"
    number = in_digits(value)
    return f"{number} {SHOWN[metric].unit}" if metric in SHOWN else number


def measured_in(row: Row) -> dict[str, float]:
    """Those with a title first."""
    values = row.metrics
    return {metric: values[metric] for metric in (*SHOWN, *values) if metric in values}
