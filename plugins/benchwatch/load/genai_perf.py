"""Builds the command line of genai-perf, the predecessor of aiperf."""

from typing import Any

from benchwatch.model.recipe import Recipe
from benchwatch.model.serving import Load, Point

SUMMARY = "profile_export_genai_perf.json"


def target_options(recipe: Recipe, load: Load, point: Point) -> dict[str, Any]:
    """Return the options that name the server and the load level. genai-perf and aiperf share them."""
    return {
        "model": recipe.model_in_requests,
        "url": recipe.endpoint,
        "endpoint-type": load.endpoint_type,
        "tokenizer": load.tokenizer,
        "concurrency": point.concurrency,
        "request-rate": point.request_rate,
    }


def point_instructions(recipe: Recipe, load: Load, point: Point, seed: int) -> dict[str, Any]:
    requests, warmup = load.requests_at(point) or 0, load.warmup_at(point) or 0
    # genai-perf keeps sending until enough requests are answered, so it needs spare prompts or it would repeat some.
    prompts = load.prompts_at(point, requests + warmup + 2 * point.in_flight)
    options = {
        **target_options(recipe, load, point),
        "request-count": requests,
        "warmup-request-count": warmup,
        "random-seed": seed,
        **({"input-file": "prompts.jsonl"} if prompts else {"isl": point.isl}),
    }
    # With the default number of threads, requests queue in the client and a slow server gets less than the rate.
    threads = f"--max-threads={min(1024, max(16, point.in_flight))}"
    return {
        "name": point.name,
        "arguments": [
            *(f"--{name}={value}" for name, value in options.items() if value),
            *["--streaming"] * load.streaming,
            *(f"--extra-inputs={name}:{value}" for name, value in load.request_fields(point).items()),
            *load.extra_args,
            *("--", threads),
        ],
        "summary": SUMMARY,
        "env": load.env,
        "prompts": prompts and {"count": prompts, "words": point.isl, "seed": seed},
    }
