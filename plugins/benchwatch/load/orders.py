"""What `runner.py` is told to do: the probe, and aiperf's arguments for each point."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchwatch.load import bench_serving, genai_perf
from benchwatch.model.names import digest
from benchwatch.model.recipe import Recipe
from benchwatch.model.serving import Load, Point, Slo

# A point that a duration alone ends still needs a number of prompts: enough for a server that is this fast.
_FASTEST_TOKEN_S, _FASTEST_INPUT_TOKEN_S, _FASTEST_REQUEST_S = 0.004, 2e-5, 0.02
_MAX_PROMPT_TOKENS, _MAX_PROMPTS = 10**8, 500_000
_REQUESTS_PER_WORKER = 64
_GOODPUT_METRICS = {"ttft": "time_to_first_token", "tpot": "inter_token_latency", "latency": "request_latency"}
PROBE = "probe"
TRACE, TOKENIZER = "trace.jsonl", "tokenizer"


def load_of(recipe: Recipe) -> Load:
    assert recipe.load, "a serving recipe is refused without a load"
    return recipe.load


def files_of(load: Load) -> dict[str, Path]:
    """What the load generator needs from beside the recipe, by the name that it finds it under."""
    files = {TRACE: Path(load.trace)} if load.trace else {}
    if load.tokenizer and Path(load.tokenizer).is_absolute() and Path(load.tokenizer).is_dir():
        files[TOKENIZER] = Path(load.tokenizer)
    return files


def probe_orders(recipe: Recipe) -> dict[str, Any]:
    return {"endpoint": recipe.endpoint, "model": recipe.model_in_requests, "type": load_of(recipe).endpoint_type}


def sweep_orders(
    recipe: Recipe, command: Sequence[str], points: Sequence[Point], sweep: int, tokenizer: str | None = None
) -> dict[str, Any]:
    """`tokenizer` is for a recipe that names none."""
    load = load_of(recipe)
    tokenizer = f"./{TOKENIZER}" if TOKENIZER in files_of(load) else load.tokenizer or tokenizer or recipe.model
    load = load.model_copy(update={"tokenizer": tokenizer})
    profilers = {"aiperf": _point_orders, "genai-perf": genai_perf.point_orders}
    run_specs_for = profilers.get(load.generator) or partial(bench_serving.point_orders, command=command)
    # A lost sweep had sent some prompts of its last point already, so that point alone gets new ones.
    seeds = [int(digest([load.seed, point.name, 0 if place else sweep], 7), 16) for place, point in enumerate(points)]
    return {
        **probe_orders(recipe),
        "command": [*command, *["profile"] * (load.generator in profilers)],
        "points": [
            run_specs_for(recipe, load, point, seed) | _stage_orders(load, point)
            for point, seed in zip(points, seeds, strict=True)
        ],
    }


def _stage_orders(load: Load, point: Point) -> dict[str, Any]:
    return {"stage": load.phases_up_to(point)[-1].model_dump(include={"duration", "pause"})} if point.phase else {}


def processes_for(point: Point) -> tuple[int, int]:
    """Workers and record processors. Each takes about 250 MB."""
    workers = min(32, math.ceil(point.in_flight / _REQUESTS_PER_WORKER))
    return workers, math.ceil(workers / 4)


def prompts_for(point: Point, count: int | None, duration: float | None) -> int:
    if count is not None or duration is None:
        return count or 0
    isl, osl = point.isl or 1, point.osl or 1
    fastest = _FASTEST_REQUEST_S + osl * _FASTEST_TOKEN_S + isl * _FASTEST_INPUT_TOKEN_S
    rate = 1.5 * point.request_rate if point.request_rate else point.in_flight / fastest
    enough = min(math.ceil(rate * duration), _MAX_PROMPT_TOKENS // isl, _MAX_PROMPTS)
    return enough + (point.concurrency or 10)


def _point_orders(recipe: Recipe, load: Load, point: Point, seed: int) -> dict[str, Any]:
    requests, warmup, duration = load.requests_at(point), load.warmup_at(point), load.duration_at(point)
    enough = prompts_for(point, requests, duration), prompts_for(point, warmup, load.warmup_duration)
    if (prompts := load.prompts_at(point, sum(enough))) and not point.cached_prompts:
        requests, warmup = enough  # So that none is repeated, their number ends the point too.
    workers, processors = processes_for(point)
    options = {
        **genai_perf.target_options(recipe, load, point),
        "request-count": requests,
        "benchmark-duration": duration,
        # Requests that are still under way when the grace period ends are dropped without a trace.
        "benchmark-grace-period": duration and load.request_timeout,
        "warmup-request-count": warmup,
        "warmup-duration": load.warmup_duration,
        "request-timeout-seconds": load.request_timeout,
        "random-seed": seed,
        "workers-max": workers,
        "record-processors": processors,
        "export-level": load.export_level,
        "goodput": _goodput(recipe.slo),
        "ui": "none",
        **_dataset_options(load, point, has_prompts=bool(prompts)),
    }
    switches = {"streaming": load.streaming, "fixed-schedule": point.name == Point().name}
    return {
        "name": point.name,
        "arguments": [
            *(f"--{name}={value}" for name, value in options.items() if value),
            *(f"--{name}" for name, is_on in switches.items() if is_on),
            *(f"--extra-inputs={name}:{value}" for name, value in load.request_fields(point).items()),
            *("--no-gpu-telemetry", "--no-server-metrics"),
            *load.extra_args,
        ],
        "env": {"AIPERF_HTTP_CONNECTION_LIMIT": str(min(65000, max(2500, 2 * point.in_flight))), **load.env},
        "prompts": prompts and {"count": prompts, "words": point.isl, "seed": seed},
    }


def _dataset_options(load: Load, point: Point, *, has_prompts: bool) -> dict[str, Any]:
    if load.trace:
        return {"input-file": TRACE, "custom-dataset-type": "mooncake_trace"}
    if not has_prompts:
        return {"isl": point.isl, "osl": point.osl}
    return {
        "input-file": "prompts.jsonl",
        "custom-dataset-type": "single_turn",
        "dataset-sampling-strategy": "sequential",
    }


def _goodput(slo: Slo | None) -> str:
    """A request is good if it keeps the loosest limit that the SLOs put on each latency."""
    limits = slo.limits if slo else {}
    loosest = {
        name: max((limit for metric, limit in limits.items() if metric.startswith(prefix)), default=None)
        for prefix, name in _GOODPUT_METRICS.items()
    }
    return " ".join(f"{name}:{limit}" for name, limit in loosest.items() if limit)
