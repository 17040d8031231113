"""Finds the GPUs to size a model for. The user's options outrank the site file, which outranks the cluster's nodes."""

import asyncio
import json
from collections.abc import Callable

from benchwatch.clusters.access import Access
from benchwatch.clusters.kubernetes.tools import Tools
from benchwatch.model.errors import BenchwatchError, InputError, suggest
from benchwatch.model.site import Cluster, KubernetesCluster
from benchwatch.sizing.gpus import MEMORY_MIB, Gpus, among, known_as

Reach = Callable[[str, Cluster], Access]
"""Returns the credentials for a named cluster. Airflow and the command line each have such a function."""


def _discovered(name: str, cluster: KubernetesCluster, wanted: str | None, reach: Reach) -> tuple[Gpus, list[str]]:
    """Return the GPUs that the cluster's nodes have, and any warnings.

    If the nodes cannot be listed or none fits, that is an error, or only a warning if `wanted` names the GPU type.
    """
    try:
        tools = Tools(reach(name, cluster), cluster.namespace)
        listed = asyncio.run(tools.kubectl("get", "nodes", "-ojson", "--request-timeout=20s"))
        return among(json.loads(listed)["items"], wanted)
    except BenchwatchError as error:
        if not wanted:
            raise InputError(
                f"The GPUs of '{name}' cannot be determined: {error}\nGive --gpu, or the cluster's `gpu`."
            ) from None
        return Gpus(), [f"the size of '{name}' is not known: {error}"]


def hardware_for(given: Gpus, named: tuple[str, Cluster] | None, reach: Reach) -> tuple[Gpus, list[str]]:
    """Return the GPUs, merged from `given`, the `named` cluster's entry and its nodes, and any warnings."""
    sources, warnings = [given], list[str]()
    if named:
        name, cluster = named
        stated = Gpus(gpu=cluster.gpu, gpu_memory_mib=cluster.gpu_memory_mib, gpus_per_node=cluster.gpus_per_node)
        if not (given.gpu and cluster.gpu) or known_as(given.gpu) == known_as(cluster.gpu):
            sources.append(stated)
        if isinstance(cluster, KubernetesCluster):
            found, warnings = _discovered(name, cluster, given.gpu or cluster.gpu, reach)
            sources.append(found)
        sources.append(Gpus(cluster_gpus=cluster.gpu_budget))
    gpus = Gpus(**{key: value for source in reversed(sources) for key, value in source if value})
    memory = gpus.gpu_memory_mib or MEMORY_MIB.get(known_as(gpus.gpu or ""))
    if not memory and (gpus.gpu or (named and isinstance(named[1], KubernetesCluster))):
        raise InputError(
            f"The memory of the GPU '{gpus.gpu or 'that those nodes have'}' is not known. Give --gpu-memory-mib, the "
            f"cluster's `gpu_memory_mib`, or --gpu. {suggest(gpus.gpu or '', MEMORY_MIB)}"
        )
    total = min(filter(None, (source.cluster_gpus for source in sources)), default=None)
    return gpus.with_(gpu_memory_mib=memory, cluster_gpus=total), warnings
