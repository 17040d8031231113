"""Whether an image's figures differ from those of the images before it."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from benchwatch.analysis.order import in_image_order
from benchwatch.model.recipe import Judge
from benchwatch.model.row import VERDICT_COLUMNS, Row

MIN_BASELINE_IMAGES = 5
MAX_BASELINE_IMAGES = 20
NOISE_MULTIPLE = 4
_MAD_TO_SIGMA = 1.4826


class Gate(NamedTuple):
    title: str
    unit: str
    higher_is_better: bool = False


# A row is judged on those of these that it has. MFU is not among them: its FLOP convention changes between images.
GATES = {
    "step_time_s": Gate("step time", "s"),
    "output_tokens_per_s": Gate("throughput", "tokens/s", higher_is_better=True),
    "ttft_p50_ms": Gate("median TTFT", "ms"),
    "tpot_p50_ms": Gate("median TPOT", "ms"),
}


def judged(rows: Iterable[Row]) -> list[Row]:
    """The rows with fresh verdicts. `rows` must hold all published rows of each series among them."""
    by_series = defaultdict(list)
    for row in rows:
        by_series[row.series].append(row.with_(**dict.fromkeys(VERDICT_COLUMNS)))
    result = []
    for series in by_series.values():
        published = [row for row in series if _is_measured(row) and not row.trial]
        result += [row for row in series if not _is_measured(row)]
        result += _judge_series(published)
        for trial in (row for row in series if _is_measured(row) and row.trial):
            result += [row for row in _judge_series([*published, trial]) if row.trial]
    return result


def _figures(row: Row) -> dict[str, float]:
    return {metric: value for metric in GATES if (value := getattr(row.metrics, metric))}


def _is_measured(row: Row) -> bool:
    return row.status == "ok" and bool(_figures(row))


def _judge_series(rows: Sequence[Row]) -> list[Row]:
    levels: dict[str, list[float]] = defaultdict(list)
    result = []
    for of_image in in_image_order(rows):
        result += [_judge(row, levels) for row in of_image]
        for metric in GATES:
            # An image counts once, however often it was measured.
            if values := [value for row in of_image if (value := getattr(row.metrics, metric))]:
                levels[metric].append(statistics.median(values))
    return result


def _judge(row: Row, levels: Mapping[str, Sequence[float]]) -> Row:
    """By the worst of its metrics: a gain in one does not excuse a loss in another."""
    verdicts = [_judge_metric(row, metric, levels[metric][-MAX_BASELINE_IMAGES:]) for metric in _figures(row)]
    return min(verdicts, key=lambda each: ("regressed", "improved", "steady", "no_baseline").index(each.verdict))


def _judge_metric(row: Row, metric: str, earlier: Sequence[float]) -> Row:
    if len(earlier) < MIN_BASELINE_IMAGES:
        detail = f"{len(earlier)} of the {MIN_BASELINE_IMAGES} earlier images that a verdict needs"
        return row.with_(verdict="no_baseline", verdict_detail=detail)
    gate, value, baseline = GATES[metric], getattr(row.metrics, metric), statistics.median(earlier)
    noise = _MAD_TO_SIGMA * statistics.median(abs(math.log(level / baseline)) for level in earlier)
    # The baseline is itself uncertain: a median of n values has pi / 2n of one value's variance.
    noise *= math.sqrt(1 + math.pi / 2 / len(earlier))
    threshold = max(row.min_change or Judge().min_change, math.expm1(NOISE_MULTIPLE * noise))
    slowdown = baseline / value if gate.higher_is_better else value / baseline
    verdict = "regressed" if slowdown > 1 + threshold else "improved" if 1 / slowdown > 1 + threshold else "steady"
    change = value / baseline - 1
    detail = (
        f"{gate.title} {value:.4g} {gate.unit} is {change:+.1%} against {baseline:.4g} {gate.unit}, "
        f"the median of {len(earlier)} earlier images (threshold {threshold:.1%})"
    )
    found = {"verdict_metric": metric, "baseline": baseline, "change": change, "threshold": threshold}
    return row.with_(verdict=verdict, verdict_detail=detail, **found)
