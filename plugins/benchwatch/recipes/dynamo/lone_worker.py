"""Cuts a DynamoGraphDeployment down to its frontend and one worker that does both prefill and decode."""

from typing import Any

from benchwatch.model.errors import InputError
from benchwatch.recipes.dynamo.editing import workers_of
from benchwatch.recipes.dynamo.layout import engine_overrides
from benchwatch.recipes.dynamo.parts import Part, made, parts_of


def is_disaggregated(thing: dict[str, Any]) -> bool:
    return any(worker.role == "prefill" for worker in workers_of(thing))


def keep_one_worker(thing: dict[str, Any]) -> None:
    """In place. A planner goes too, since it would scale what is measured."""
    if len(decoding := [worker for worker in workers_of(thing) if worker.role == "decode"]) != 1:
        raise InputError(f"a profile needs a graph with one kind of decode worker, and this has {len(decoding)}")
    worker, graph = decoding[0], thing["spec"]
    if is_disaggregated(thing):
        _aggregate(worker)
    worker.spec["replicas"] = 1
    for part in parts_of(thing):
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
