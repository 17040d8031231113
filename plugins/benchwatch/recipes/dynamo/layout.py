"""Gives a worker of a DynamoGraphDeployment a parallel layout, with the GPUs and nodes that it takes."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from benchwatch.model.errors import InputError
from benchwatch.model.fields import dig
from benchwatch.recipes.dynamo.command_line import CommandLine
from benchwatch.recipes.dynamo.parts import BACKENDS, Part, made

Strategy = Literal["tp", "tep", "dep"]


class Layout(NamedTuple):
    """How one worker spreads a model over its GPUs.

    `tp` is tensor parallel, `tep` is tensor and expert parallel, and `dep` is attention data parallel and expert
    parallel.
    """

    strategy: Strategy
    gpus: int

    def __str__(self) -> str:
        return f"{self.strategy}{self.gpus}"


def _size(line: CommandLine, flags: tuple[str, ...], size: int) -> None:
    """Set a parallel size. No flag is added for 1, which is every engine's default."""
    (line.put if size > 1 else line.replace)(flags, str(size))


def _vllm(line: CommandLine, layout: Layout) -> None:
    tensor, data = (1, layout.gpus) if layout.strategy == "dep" else (layout.gpus, 1)
    line.put(("--tensor-parallel-size", "-tp"), str(tensor))
    _size(line, ("--data-parallel-size", "-dp"), data)
    _size(line, ("--pipeline-parallel-size", "-pp"), 1)
    line.switch("--enable-expert-parallel", on=layout.strategy != "tp")


def _sglang(line: CommandLine, layout: Layout) -> None:
    line.put(("--tp-size", "--tp", "--tensor-parallel-size"), str(layout.gpus))
    _size(line, ("--ep-size", "--ep", "--expert-parallel-size"), 1 if layout.strategy == "tp" else layout.gpus)
    _size(line, ("--dp-size", "--dp", "--data-parallel-size"), layout.gpus if layout.strategy == "dep" else 1)
    _size(line, ("--pp-size", "--pipeline-parallel-size"), 1)
    line.switch("--enable-dp-attention", on=layout.strategy == "dep")


@contextmanager
def engine_overrides(line: CommandLine) -> Iterator[dict[str, Any]]:
    """Yield TensorRT-LLM's `--override-engine-args` as a dict to edit, and write it back afterwards.

    These settings outrank the YAML file of `--extra-engine-args`, which is inside the image and cannot be edited.
    """
    flags = ("--override-engine-args",)
    try:
        overrides = dict(json.loads(line.option(flags) or "{}"))
    except (ValueError, TypeError):
        raise InputError(f"its {flags[0]} is not a JSON object") from None
    yield overrides
    line.put(flags, json.dumps(overrides))


def _trtllm(line: CommandLine, layout: Layout) -> None:
    experts = 1 if layout.strategy == "tp" else layout.gpus
    with engine_overrides(line) as overrides:
        overrides |= {"tensor_parallel_size": layout.gpus, "pipeline_parallel_size": 1}
        overrides |= {"moe_expert_parallel_size": experts, "enable_attention_dp": layout.strategy == "dep"}
        if "moe_tensor_parallel_size" in overrides:
            overrides["moe_tensor_parallel_size"] = layout.gpus // experts
    line.replace(("--tensor-parallel-size",), str(layout.gpus))
    line.replace(("--expert-parallel-size",), str(experts))


def set_layout(worker: Part, layout: Layout, gpus_per_node: int, replicas: int | None = None) -> None:
    if worker.backend not in BACKENDS:
        raise InputError(
            f"the engine of the worker {worker.name} cannot be determined: "
            f"it runs none of dynamo.{', dynamo.'.join(BACKENDS)}, and the graph has no backendFramework"
        )
    each = min(layout.gpus, gpus_per_node)
    if layout.gpus % each:
        raise InputError(f"{layout.gpus} GPUs do not fill whole nodes of {gpus_per_node}")
    try:
        {"vllm": _vllm, "sglang": _sglang, "trtllm": _trtllm}[worker.backend](worker.command_line, layout)
    except InputError as error:
        raise InputError(f"the worker {worker.name}: {error}") from None
    _set_gpus(worker, each)
    if layout.gpus > each:
        made(worker.spec, "multinode")["nodeCount"] = layout.gpus // each
    else:
        worker.spec.pop("multinode", None)
    if replicas is not None:
        worker.spec["replicas"] = replicas


def _set_gpus(worker: Part, count: int) -> None:
    """Set the GPU count in both limits and requests, because Kubernetes refuses a GPU request that differs."""
    places = [
        dig(owner, "resources", side) or {}
        for owner in (worker.spec, worker.container)
        for side in ("limits", "requests")
    ]
    known = [(place, name) for place in places for name in place if re.search(r"(^|/)gpu$", name)]
    for place, name in known:
        place[name] = str(count)
    if not any(place is places[0] or place is places[2] for place, _ in known):
        owner, name = (worker.spec, "gpu") if worker.is_alpha else (worker.container, "nvidia.com/gpu")
        made(made(owner, "resources"), "limits")[name] = str(count)
