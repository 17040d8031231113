"""Finds the memory and the number of GPUs, from the name of their type or from a cluster's nodes."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from benchwatch.metrics.peaks import gpu_family
from benchwatch.model.errors import InputError
from benchwatch.model.fields import Record, dig

# These are the sizes that nvidia-smi reports.
MEMORY_MIB = {
    "l4": 23034,
    "a100-40gb": 40960,
    "l40s": 46068,
    "h100": 81559,
    "a100-80gb": 81920,
    "h100nvl": 95830,
    "h200": 143771,
    "b200": 183359,
    "gb200": 189471,
    "b300": 275040,
    "gb300": 284208,
}
_PRODUCT_LABELS = ("nvidia.com/gpu.product", "cloud.google.com/gke-accelerator", "gpu.nvidia.com/model")


class Gpus(Record):
    gpu: str | None = None
    gpu_memory_mib: int | None = None
    gpus_per_node: int | None = None
    cluster_gpus: int | None = None


def known_as(gpu: str) -> str:
    """Return a GPU's name as `MEMORY_MIB` spells it. An A100 has two sizes; GKE's `nvidia-tesla-a100` is 40 GB."""
    family = gpu_family(gpu)
    size = re.search(r"[48]0(?=gb)", gpu.lower().replace("tesla-a100", "40gb"))
    return f"a100-{size[0]}gb" if family.startswith("a100") and size else family


def usual_per_node(gpu: str | None) -> int:
    return 4 if gpu and known_as(gpu).startswith("gb") else 8


def _number(text: Any) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", str(text)) else 0


def _gpus_of(node: dict[str, Any]) -> Gpus | None:
    """Return a node's GPUs, or None if it has none or is cordoned.

    The allocatable count outranks the labels, which also count failed GPUs and, on GKE, TPUs.
    """
    labels = dig(node, "metadata", "labels") or {}
    product = next(filter(None, map(labels.get, _PRODUCT_LABELS)), None)
    counts = [dig(node, "status", "allocatable", "nvidia.com/gpu"), labels.get("nvidia.com/gpu.count")]
    counts += [labels.get("cloud.google.com/gke-accelerator-count")] if str(product).startswith("nvidia") else []
    if dig(node, "spec", "unschedulable") or not (count := next(filter(None, map(_number, counts)), 0)):
        return None
    memory = _number(labels.get("nvidia.com/gpu.memory")) or MEMORY_MIB.get(known_as(product or ""))
    return Gpus(gpu=product, gpu_memory_mib=memory, gpus_per_node=count)


def among(nodes: Iterable[dict[str, Any]], wanted: str | None) -> tuple[Gpus, list[str]]:
    """Return the `wanted` type of GPU among the nodes, with its total number, and any warnings.

    Without `wanted`, it picks the type with the most GPUs per node and then the most memory, and warns if there are
    other types.
    """
    pools = Counter(filter(None, map(_gpus_of, nodes)))
    listed = ", ".join(f"{count} x {pool.gpus_per_node} {pool.gpu or 'unlabelled'}" for pool, count in pools.items())
    fitting = [pool for pool in pools if not wanted or known_as(pool.gpu or "") == known_as(wanted)]
    fitting = fitting or [pool for pool in pools if pool.gpu is None]
    if not fitting:
        raise InputError(f"it has no node with {wanted or 'GPUs'}" + (f", only {listed}" if pools else ""))
    best = max(fitting, key=lambda pool: (pool.gpus_per_node, pool.gpu_memory_mib or 0))
    alike = [pool for pool in fitting if known_as(pool.gpu or "") == known_as(best.gpu or "")]
    total = sum(pools[pool] * (pool.gpus_per_node or 0) for pool in alike)
    is_a_guess = not wanted and len(alike) < len(pools)
    warnings = [f"the cluster is mixed ({listed}), so {best.gpu} was chosen; use --gpu for another"] * is_a_guess
    return best.with_(cluster_gpus=total), warnings
