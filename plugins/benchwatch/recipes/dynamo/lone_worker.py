"""Cuts a DynamoGraphDeployment down to its frontend and one worker that does both prefill and decode."""

from typing import Any

from benchwatch.model.errors import InputError
from benchwatch.recipes.dynamo.editing import workers_of
from benchwatch.recipes.dynamo.layout import engine_overrides
from benchwatch.recipes.dynamo.parts import Part, made, parts_of


def is_disaggregated(manifest: dict[str, Any]) -> bool:
    return any(worker.role == "prefill" for worker in workers_of(manifest))


def keep_one_worker(manifest: dict[str, Any]) -> None:
    """Edit the graph in place to have one worker. A planner is removed too, as it would scale that worker."""
    if len(decoding := [worker for worker in workers_of(manifest) if worker.role == "decode"]) != 1:
        raise InputError(f"a profile needs a graph with one kind of decode worker, and this has {len(decoding)}")
    worker, graph = decoding[0], manifest["spec"]
    if is_disaggregated(manifest):
        _aggregate(worker)
    worker.spec["replicas"] = 1
    for part in parts_of(manifest):
        if part.role in ("prefill", "planner"):
            graph["services"].pop(part.name) if part.is_alpha else graph["components"].remove(part.spec)


def _aggregate(worker: Part) -> None:
    line = worker.command_line
    line.remove("--disaggregation-mode")
    for flag in ("--is-decode-worker", "--no-enable-prefix-caching", "--disable-radix-cache"):
        line.switch(flag, on=False)
    if worker.backend == "trtllm":
        with engine_overrides(line) as overrides:
            made(overrides, "kv_cache_config")["enable_block_reuse"] = True
    worker.spec.pop("subComponentType", None)
    worker.spec.update({key: "worker" for key in ("type", "componentType") if key in worker.spec})
