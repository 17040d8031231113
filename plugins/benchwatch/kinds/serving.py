"""Measures the points of a sweep from what was saved."""

import json
import re
from dataclasses import replace

from benchwatch.artifacts.store import Store
from benchwatch.kinds.phases import scaling_by_phase
from benchwatch.load.orders import load_of, prompts_for
from benchwatch.metrics.serving import aiperf, bench_serving
from benchwatch.metrics.serving.measure import Setting, measure
from benchwatch.metrics.serving.report import Report
from benchwatch.model.errors import InputError
from benchwatch.model.files import COLOUR
from benchwatch.model.measurement import Measurement, Scaled
from benchwatch.model.run import Run
from benchwatch.model.run_state import PointResult
from benchwatch.model.serving import Load, Point
from benchwatch.runs.points import POINTS, results_of, summary_name

# Counted by the client's tokenizer, an answer of the exact length can still come out a little shorter.
_EXACT_OUTPUT_SHARE = 0.8


def setting_of(run: Run) -> Setting:
    recipe = run.recipe
    return Setting(recipe.gpus, recipe.decode_gpus, run.cluster.gpu_hour_price, load_of(recipe).max_error_rate)


def measure_points(run: Run, store: Store) -> dict[str, Measurement]:
    results = results_of(run)
    scaling = scaling_by_phase(run, results)
    return {
        point.name: _measure_point(run, point, result, store, *scaling.get(point.name, (None, {})))
        for point in load_of(run.recipe).points
        if (result := results.get(point.name)) and not result.not_run_because
    }


def completed(report: Report, load: Load, point: Point) -> Report:
    """With what was asked for, which a result does not always say."""
    report.point, report.requested = point, None if load.duration else load.requests_at(point)
    report.min_output_share = _EXACT_OUTPUT_SHARE if load.exact_output else 0
    if report.failures is None and report.successes is not None and report.requested and load.generator == "sglang":
        report.failures = max(0, report.requested - report.successes)
    return report


def _measure_point(
    run: Run, point: Point, result: PointResult, store: Store, scaled: Scaled | None, figures: dict[str, float | None]
) -> Measurement:
    load, folder, setting = load_of(run.recipe), store.below(f"{POINTS}/{point.name}"), setting_of(run)
    if run.recipe.scaling:  # The GPUs that it was launched with say nothing of those that it had.
        setting = replace(setting, gpus=figures.get("gpus_mean"), decode_gpus=None)
    report = completed(_report(result, folder.read(summary_name(load)), load.generator), load, point)
    report.source = f"{POINTS}/{point.name}"
    report.figures |= {"load_startup_s": result.startup_s, **figures}
    measurement = measure(report, setting)
    warnings, sent = [scaled.warning] if scaled and scaled.warning else [], measurement.metrics.get("input_tokens_mean")
    if point.isl and sent and load.generator != "vllm" and abs(sent - point.isl) > 0.1 * point.isl + 1:
        warnings.append(f"prompts had {sent:.0f} tokens on average, not {point.isl}")
    if load.prompts == "distinct" and not (load.trace or point.cached_prompts or load.requests_at(point)):
        prompts = prompts_for(point, None, load.duration_at(point))
        if (report.successes or 0) >= prompts:
            warnings.append(f"the point used all of its {prompts} prompts before its duration was up")
    if point.phase and (due := (point.request_rate or 0) * (load.duration_at(point) or 0)):
        made = (report.successes or 0) + (report.failures or 0)
        if 0 < made < due - 4 * due**0.5:  # Arrivals are random.
            warnings.append(f"{made} requests were made of the {due:.0f} that its rate asks for")
    return measurement.with_(warnings=warnings, scaled=scaled)


def _report(result: PointResult, summary: bytes | None, generator: str) -> Report:
    read = aiperf.read_summary if generator in ("aiperf", "genai-perf") else bench_serving.read_result
    try:
        report = read(json.loads(summary)) if summary else None
    except (ValueError, InputError, AttributeError, LookupError, TypeError) as error:
        return Report(generator, generator, problems=[f"{generator}'s summary cannot be read: {error}"])
    if report is None:
        report = (
            aiperf.without_summary(result.successes, result.errors)
            if generator == "aiperf"
            else Report(generator, generator)
        )
        if not result.errors:
            plain = re.sub(f"{COLOUR}|[─-╿]", "", result.last_output)
            lines = [line.strip() for line in plain.splitlines() if line.strip()][-8:]
            said = "".join(f"\n  {line}" for line in lines)
            report.problems = [f"{generator} exited with status {result.exit_status} and wrote no known summary{said}"]
    return report
