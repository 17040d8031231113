"""Reads from a rendered chart or manifest what it asks of the cluster."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import yaml

from benchwatch.clusters.kubernetes.objects import (
    SERVER_KINDS,
    Object,
    gpus_of,
    kind_of,
    main_container,
    name_of,
)
from benchwatch.model.errors import InputError
from benchwatch.model.fields import dig
from benchwatch.model.secrets import MASK, Scrubber, find_secrets
from benchwatch.recipes import dynamo


@dataclass(frozen=True)
class Demand:
    nodes: int
    gpus: int
    decode_gpus: int | None
    image: str | None


class _Group(NamedTuple):
    """A group is the pods of one template that run at the same time."""

    pods: int
    gpus_each: int
    image: str | None
    decodes: bool = False


def objects_in(manifest: str) -> list[Object]:
    return [thing for thing in yaml.safe_load_all(manifest) if isinstance(thing, dict)]


def workloads_in(things: list[Object], kinds: Collection[str], namespace: str) -> list[Object]:
    """Return the objects of those kinds that a run waits for. Helm waits for its hooks itself."""
    found = [
        thing
        for thing in things
        if kind_of(thing) in kinds and not dig(thing, "metadata", "annotations", "helm.sh/hook")
    ]
    for thing in found:
        if (own := dig(thing, "metadata", "namespace")) not in (None, namespace):
            raise InputError(
                f"the chart puts {thing['kind']} {name_of(thing)} in the namespace '{own}', "
                f"but the cluster's `namespace` is '{namespace}'"
            )
    return found


def _group(pods: int, template: Object) -> _Group:
    return _Group(pods, sum(map(gpus_of, template["spec"]["containers"])), main_container(template).get("image"))


def _groups(workload: Object) -> Iterator[_Group]:
    if dynamo.is_graph(workload):
        for part in dynamo.parts_of(workload):
            yield _Group(part.pods, part.gpus_per_pod, part.container.get("image"), part.role == "decode")
    elif workload["kind"] in SERVER_KINDS:
        yield _group(int(workload["spec"].get("replicas", 1)), workload["spec"]["template"])
    else:
        jobs: list[Object] = (
            [{"template": workload}] if workload["kind"] == "Job" else workload["spec"]["replicatedJobs"]
        )
        for entry in jobs:
            spec = entry["template"]["spec"]
            parallelism = int(spec.get("parallelism", 1))
            pods = min(parallelism, int(spec.get("completions") or parallelism))
            yield _group(int(entry.get("replicas", 1)) * pods, spec["template"])


def demand_of(workloads: list[Object]) -> Demand:
    try:
        groups = [group for workload in workloads for group in _groups(workload)]
        largest = max(groups, key=lambda group: group.pods * group.gpus_each)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the rendered workload is malformed: {error!r}") from None
    return Demand(
        nodes=sum(group.pods for group in groups if group.gpus_each or not largest.gpus_each),
        gpus=sum(group.pods * group.gpus_each for group in groups),
        decode_gpus=sum(group.pods * group.gpus_each for group in groups if group.decodes) or None,
        image=largest.image,
    )


def printable(manifest: str, scrubber: Scrubber) -> str:
    """Return the manifest with secrets masked. A Secret's data is left out, as base64 hides it from the scrubber."""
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
