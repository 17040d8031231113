"""Whether an image's step time differs from that of the images before it."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

from benchwatch.analysis.order import in_image_order
from benchwatch.model.recipe import Judge
from benchwatch.model.row import VERDICT_COLUMNS, Row

MIN_BASELINE_IMAGES = 5
MAX_BASELINE_IMAGES = 20
NOISE_MULTIPLE = 4
_MAD_TO_SIGMA = 1.4826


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


def _is_measured(row: Row) -> bool:
    return row.status == "ok" and row.metrics.step_time_s is not None


def _step_time(row: Row) -> float:
    return row.metrics.step_time_s or math.nan


def _judge_series(rows: Sequence[Row]) -> list[Row]:
    levels: list[float] = []
    result = []
    for of_image in in_image_order(rows):
        result += [_judge(row, levels[-MAX_BASELINE_IMAGES:]) for row in of_image]
        # An image counts once, however often it was measured.
        levels.append(statistics.median(map(_step_time, of_image)))
    return result


def _judge(row: Row, earlier: Sequence[float]) -> Row:
    if len(earlier) < MIN_BASELINE_IMAGES:
        detail = f"{len(earlier)} of the {MIN_BASELINE_IMAGES} earlier images that a verdict needs"
        return row.with_(verdict="no_baseline", verdict_detail=detail)
    baseline = statistics.median(earlier)
    noise = _MAD_TO_SIGMA * statistics.median(abs(math.log(level / baseline)) for level in earlier)
    # The baseline is itself uncertain: a median of n values has pi / 2n of one value's variance.
    noise *= math.sqrt(1 + math.pi / 2 / len(earlier))
    threshold = max(row.min_change or Judge().min_change, math.expm1(NOISE_MULTIPLE * noise))
    ratio = _step_time(row) / baseline
    verdict = "regressed" if ratio > 1 + threshold else "improved" if 1 / ratio > 1 + threshold else "steady"
    detail = (
        f"step time {_step_time(row):.4g} s is {ratio - 1:+.1%} against {baseline:.4g} s, "
        f"the median of {len(earlier)} earlier images (threshold {threshold:.1%})"
    )
    return row.with_(verdict=verdict, verdict_detail=detail, baseline=baseline, change=ratio - 1, threshold=threshold)
