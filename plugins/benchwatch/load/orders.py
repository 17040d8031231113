"""What `runner.py` is told to do: the probe, and aiperf's arguments for each point."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchwatch.load import bench_serving
from benchwatch.model.names import digest
from benchwatch.model.recipe import Recipe
from benchwatch.model.serving import Load, Point, Slo

# A point that a duration alone ends still needs a number of prompts: enough for a server that is this fast.
_FASTEST_TOKEN_S, _FASTEST_INPUT_TOKEN_S, _FASTEST_REQUEST_S = 0.004, 2e-5, 0.02
_MAX_PROMPT_TOKENS, _MAX_PROMPTS = 10**8, 500_000
_SLOWEST_REQUEST_S = 30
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
    is_aiperf = load.generator == "aiperf"
    orders_for = _point_orders if is_aiperf else partial(bench_serving.point_orders, command=command)
    # A lost sweep had sent some prompts of its last point already, so that point alone gets new ones.
    seeds = [int(digest([load.seed, point.name, 0 if place else sweep], 7), 16) for place, point in enumerate(points)]
    return {
        **probe_orders(recipe),
        "command": [*command, *["profile"] * is_aiperf],
        "points": [orders_for(recipe, load, point, seed) for point, seed in zip(points, seeds, strict=True)],
    }


def in_flight(point: Point) -> int:
    return point.concurrency or math.ceil((point.request_rate or 1) * _SLOWEST_REQUEST_S)


def processes_for(point: Point) -> tuple[int, int]:
    """Workers and record processors. Each takes about 250 MB."""
    workers = min(32, math.ceil(in_flight(point) / _REQUESTS_PER_WORKER))
    return workers, math.ceil(workers / 4)


def prompts_for(point: Point, count: int | None, duration: float | None) -> int:
    if count is not None or duration is None:
        return count or 0
    isl, osl = point.isl or 1, point.osl or 1
    fastest = _FASTEST_REQUEST_S + osl * _FASTEST_TOKEN_S + isl * _FASTEST_INPUT_TOKEN_S
    rate = 1.5 * point.request_rate if point.request_rate else in_flight(point) / fastest
    enough = min(math.ceil(rate * duration), _MAX_PROMPT_TOKENS // isl, _MAX_PROMPTS)
    return enough + (point.concurrency or 10)


def _point_orders(recipe: Recipe, load: Load, point: Point, seed: int) -> dict[str, Any]:
    requests, warmup = load.requests_at(point), load.warmup_at(point)
    is_distinct = load.prompts == "distinct" and not load.trace
    if is_distinct:  # aiperf starts over when it runs out of prompts, so their number ends the point too.
        requests = prompts_for(point, requests, load.duration)
        warmup = prompts_for(point, warmup, load.warmup_duration)
    workers, processors = processes_for(point)
    options = {
        "model": recipe.model_in_requests,
        "url": recipe.endpoint,
        "endpoint-type": load.endpoint_type,
        "tokenizer": load.tokenizer,
        "concurrency": point.concurrency,
        "request-rate": point.request_rate,
        "request-count": requests,
        "benchmark-duration": load.duration,
        # Requests that are still under way when the grace period ends are dropped without a trace.
        "benchmark-grace-period": load.duration and load.request_timeout,
        "warmup-request-count": warmup,
        "warmup-duration": load.warmup_duration,
        "request-timeout-seconds": load.request_timeout,
        "random-seed": seed,
        "workers-max": workers,
        "record-processors": processors,
        "export-level": load.export_level,
        "goodput": _goodput(recipe.slo),
        "ui": "none",
        **_dataset_options(load, point),
    }
    switches = {"streaming": load.streaming, "fixed-schedule": point.name == Point().name}
    return {
        "name": point.name,
        "arguments": [
            *(f"--{name}={value}" for name, value in options.items() if value),
            *(f"--{name}" for name, is_on in switches.items() if is_on),
            *(f"--extra-inputs={name}:{value}" for name, value in _request_fields(load, point).items()),
            *("--no-gpu-telemetry", "--no-server-metrics"),
            *load.extra_args,
        ],
        "env": {"AIPERF_HTTP_CONNECTION_LIMIT": str(min(65000, max(2500, 2 * in_flight(point)))), **load.env},
        "prompts": {"count": (requests or 0) + (warmup or 0), "words": point.isl, "seed": seed}
        if is_distinct
        else None,
    }


def _dataset_options(load: Load, point: Point) -> dict[str, Any]:
    if load.trace:
        return {"input-file": TRACE, "custom-dataset-type": "mooncake_trace"}
    if load.prompts == "aiperf":
        return {"isl": point.isl, "osl": point.osl}
    return {
        "input-file": "prompts.jsonl",
        "custom-dataset-type": "single_turn",
        "dataset-sampling-strategy": "sequential",
    }


def _request_fields(load: Load, point: Point) -> dict[str, Any]:
    fields: dict[str, Any] = {"max_tokens": point.osl} if point.osl else {}
    if load.exact_output:
        fields |= {"min_tokens": point.osl} if point.osl else {}
        fields |= {"ignore_eos": "true", "temperature": 0, "repetition_penalty": 1}
    return fields


def _goodput(slo: Slo | None) -> str:
    """A request is good if it keeps the loosest limit that the SLOs put on each latency."""
    limits = slo.limits if slo else {}
    loosest = {
        name: max((limit for metric, limit in limits.items() if metric.startswith(prefix)), default=None)
        for prefix, name in _GOODPUT_METRICS.items()
    }
    return " ".join(f"{name}:{limit}" for name, limit in loosest.items() if limit)
