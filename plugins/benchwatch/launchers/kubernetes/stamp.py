"""Helm's post-renderer: `python -P stamp.py MARKS < manifests`.

It gives the objects of any chart the run's labels, and its workloads a deadline for when nobody is left to stop them.
It edits YAML's node tree, because loading and dumping would unquote a string like "12e4567", which Kubernetes
then reads as a number. It imports nothing from benchwatch, which a copied-in plugin cannot offer a subprocess.
"""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

_TAG = "tag:yaml.org,2002:"
# A finished Job is kept long enough for a wait that resumes late. One that vanished would count as deleted.
KEEP_FINISHED_S = 24 * 3600
_POD_SPEC = ["spec", "template", "spec"]
_POD_METADATA = ["spec", "template", "metadata"]
_WITH_PODS = ("Job", "Deployment", "StatefulSet", "DaemonSet")
_SERVING = ("Deployment", "StatefulSet", "DaemonSet", "DynamoGraphDeployment", "Service")


class Marks(NamedTuple):
    labels: dict[str, str]
    annotations: dict[str, str]
    pod_s: int
    job_s: int
    avoid_nodes: list[str]
    owner: dict[str, Any] | None = None
    """The object that owns a server. A server has no deadline of its own, so it is deleted with its owner."""
    release: str = ""
    namespace: str = "default"
    """The namespace that replaces a hard-coded `default` in a release's objects and in its own DNS names."""


def _get(node: Node | None, *path: str) -> Node | None:
    for key in path:
        pairs = node.value if isinstance(node, MappingNode) else []
        node = next((value for name, value in reversed(pairs) if name.value == key), None)
    return node


def _set(node: Node, path: list[str], value: Node) -> None:
    """Set the value at a path. Mappings on the way are copied, since an anchor may share them with a selector."""
    if len(path) > 1:
        old = _get(node, path[0])
        child = MappingNode(f"{_TAG}map", list(old.value) if isinstance(old, MappingNode) else [])
        _set(child, path[1:], value)
        value = child
    others = [(name, kept) for name, kept in node.value if name.value != path[0]]
    node.value = [*others, (ScalarNode(f"{_TAG}str", path[0]), value)]


def _integer(number: int) -> ScalarNode:
    return ScalarNode(f"{_TAG}int", str(number))


def _text(text: str) -> ScalarNode:
    return ScalarNode(f"{_TAG}str", text, style='"')


def _limit(node: Node, path: list[str], most: int) -> None:
    own = str(getattr(_get(node, *path), "value", ""))
    if not own.isdigit() or int(own) > most:
        _set(node, path, _integer(most))


def _jobs_in(jobset: Node) -> Iterator[Node]:
    replicated = _get(jobset, "spec", "replicatedJobs")
    for entry in replicated.value if isinstance(replicated, SequenceNode) else []:
        if isinstance(template := _get(entry, "template"), MappingNode):
            yield template


def _parts_in(graph: Node) -> Iterator[tuple[Node, list[str], list[str]]]:
    """Yield where each part of a DynamoGraphDeployment keeps its pods' metadata and spec, in either schema."""
    services, components = _get(graph, "spec", "services"), _get(graph, "spec", "components")
    for _, service in services.value if isinstance(services, MappingNode) else []:
        yield service, ["extraPodMetadata"], ["extraPodSpec"]
    for component in components.value if isinstance(components, SequenceNode) else []:
        yield component, ["podTemplate", "metadata"], ["podTemplate", "spec"]


def _avoid(node: Node, spec: list[str], names: Sequence[str]) -> None:
    """Make pods avoid those nodes. It is only a preference, so a cluster with no other nodes still runs them."""
    if not names:
        return
    path = [*spec, "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"]
    fields = [{"key": "metadata.name", "operator": "NotIn", "values": [name]} for name in names]  # one value each
    term, own = yaml.compose(json.dumps({"weight": 100, "preference": {"matchFields": fields}})), _get(node, *path)
    _set(node, path, SequenceNode(f"{_TAG}seq", [*(own.value if isinstance(own, SequenceNode) else []), term]))


def _label(node: Node, metadata: list[str], marks: Marks) -> None:
    for key, value in marks.labels.items():
        _set(node, [*metadata, "labels", key], _text(value))


def _stamp_metadata(thing: MappingNode, kind: str | None, marks: Marks) -> None:
    _label(thing, ["metadata"], marks)
    for key, value in marks.annotations.items():
        _set(thing, ["metadata", "annotations", key], _text(value))
    if marks.release and getattr(_get(thing, "metadata", "namespace"), "value", None) == "default":
        _set(thing, ["metadata", "namespace"], _text(marks.namespace))
    if marks.owner and kind in _SERVING:
        owners = SequenceNode(f"{_TAG}seq", [yaml.compose(json.dumps(marks.owner))])
        _set(thing, ["metadata", "ownerReferences"], owners)


def _stamp_object(thing: MappingNode, marks: Marks) -> None:
    kind = getattr(_get(thing, "kind"), "value", None)
    _stamp_metadata(thing, kind, marks)
    if kind in _WITH_PODS:
        _label(thing, _POD_METADATA, marks)
    if kind in ("Deployment", "StatefulSet"):
        _avoid(thing, _POD_SPEC, marks.avoid_nodes)
    for part, metadata, spec in _parts_in(thing) if kind == "DynamoGraphDeployment" else ():
        _label(part, metadata, marks)
        _avoid(part, spec, marks.avoid_nodes)
    if kind in ("Job", "JobSet"):
        _set(thing, ["spec", "ttlSecondsAfterFinished"], _integer(KEEP_FINISHED_S))
    if kind == "Pod":
        _limit(thing, ["spec", "activeDeadlineSeconds"], marks.job_s)
    for job in [thing] if kind == "Job" else _jobs_in(thing):
        _label(job, ["metadata"], marks)
        _label(job, _POD_METADATA, marks)
        # A Job's clock includes the time that its pods wait for nodes; a pod's starts with its work.
        _limit(job, ["spec", "activeDeadlineSeconds"], marks.job_s)
        _limit(job, [*_POD_SPEC, "activeDeadlineSeconds"], marks.pod_s)
        _avoid(job, _POD_SPEC, marks.avoid_nodes)


def stamp(manifests: str, marks: Marks) -> str:
    if marks.release:
        own_names = rf"({re.escape(marks.release)}[\w-]*)\.default\.svc\b"
        manifests = re.sub(own_names, rf"\1.{marks.namespace}.svc", manifests)
    things = [node for node in yaml.compose_all(manifests, yaml.SafeLoader) if isinstance(node, MappingNode)]
    for thing in things:
        thing.flow_style = False  # Helm reads a document that opens with a brace as JSON.
        _stamp_object(thing, marks)
    return str(yaml.serialize_all(things, allow_unicode=True, explicit_start=True, width=2**20))


if __name__ == "__main__":
    sys.stdout.buffer.write(stamp(sys.stdin.buffer.read().decode(), Marks(*json.loads(sys.argv[1]))).encode())
