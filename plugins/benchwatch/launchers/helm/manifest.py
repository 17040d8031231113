"""What a rendered chart asks of the cluster."""

from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from benchwatch.clusters.kubernetes.objects import (
    WORKLOAD_KINDS,
    Object,
    dig,
    gpus_of,
    main_container,
    name_of,
)
from benchwatch.model.errors import InputError
from benchwatch.model.secrets import MASK, Scrubber, find_secrets


@dataclass(frozen=True)
class Demand:
    nodes: int
    gpus: int
    image: str | None


def objects_in(manifest: str) -> list[Object]:
    return [thing for thing in yaml.safe_load_all(manifest) if isinstance(thing, dict)]


def workloads_in(things: list[Object], namespace: str) -> list[Object]:
    """The Jobs and JobSets. A hook is Helm's own to wait for."""
    found = [
        thing
        for thing in things
        if thing.get("kind") in WORKLOAD_KINDS and not dig(thing, "metadata", "annotations", "helm.sh/hook")
    ]
    if not found:
        raise InputError("the chart renders no Job or JobSet, so there is nothing to wait for")
    for thing in found:
        if (own := dig(thing, "metadata", "namespace")) not in (None, namespace):
            raise InputError(
                f"the chart puts {thing['kind']} {name_of(thing)} in the namespace '{own}', "
                f"but the cluster's `namespace` is '{namespace}'"
            )
    return found


def _pod_groups(workload: Object) -> Iterator[tuple[int, Object]]:
    """How many pods of each template run at once."""
    jobs: list[Object] = [{"template": workload}] if workload["kind"] == "Job" else workload["spec"]["replicatedJobs"]
    for entry in jobs:
        spec = entry["template"]["spec"]
        parallelism = int(spec.get("parallelism", 1))
        pods = min(parallelism, int(spec.get("completions") or parallelism))
        yield int(entry.get("replicas", 1)) * pods, spec["template"]


def demand_of(workloads: list[Object]) -> Demand:
    try:
        groups = [group for workload in workloads for group in _pod_groups(workload)]
        gpus = [count * sum(map(gpus_of, template["spec"]["containers"])) for count, template in groups]
        trainer = main_container(groups[gpus.index(max(gpus))][1])
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the chart's workload is malformed: {error!r}") from None
    nodes = sum(count for (count, _), own in zip(groups, gpus, strict=True) if own or not any(gpus))
    return Demand(nodes=nodes, gpus=sum(gpus), image=trainer.get("image"))


def printable(manifest: str, scrubber: Scrubber) -> str:
    """As rendered, with the data of Secrets left out: base64 would carry it past the scrubber."""
    shown = []
    for node in yaml.compose_all(manifest, yaml.SafeLoader):
        if not isinstance(node, yaml.MappingNode):
            continue
        parts = {key.value: value for key, value in node.value}
        if getattr(parts.get("kind"), "value", None) == "Secret":
            for section in (parts.get("data"), parts.get("stringData")):
                if isinstance(section, yaml.MappingNode):
                    mask = yaml.ScalarNode("tag:yaml.org,2002:str", MASK)
                    section.value = [(key, mask) for key, _ in section.value]
        shown.append(yaml.serialize(node, allow_unicode=True, explicit_start=True, width=2**20))
    return Scrubber([*scrubber.secrets, *find_secrets(objects_in(manifest))]).text("".join(shown))
