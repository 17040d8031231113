"""Helm's post-renderer: `python -P stamp.py LABEL VALUE POD_SECONDS JOB_SECONDS < manifests`.

It gives the objects of any chart the run's label, and its Jobs a deadline for when nobody is left to stop them.
It edits YAML's node tree, because loading and dumping would unquote a string like "12e4567", which Kubernetes
then reads as a number. It imports nothing from benchwatch, which a copied-in plugin cannot offer a subprocess.
"""

import sys
from collections.abc import Iterator

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

_TAG = "tag:yaml.org,2002:"
# Long enough to be seen by a wait that resumes late; a Job that vanished would count as deleted.
KEEP_FINISHED_S = 24 * 3600
_WITH_PODS = ("Job", "Deployment", "StatefulSet", "DaemonSet")


def _get(node: Node | None, *path: str) -> Node | None:
    for key in path:
        pairs = node.value if isinstance(node, MappingNode) else []
        node = next((value for name, value in reversed(pairs) if name.value == key), None)
    return node


def _set(node: Node, path: list[str], value: Node) -> None:
    """Mappings on the way are copied, since an anchor may share them with a selector."""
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


def _pod_metadata_in(graph: Node) -> Iterator[tuple[Node, list[str]]]:
    """Where each part of a DynamoGraphDeployment keeps what its operator puts on the pods, in either schema."""
    services, components = _get(graph, "spec", "services"), _get(graph, "spec", "components")
    for _, service in services.value if isinstance(services, MappingNode) else []:
        yield service, ["extraPodMetadata"]
    for component in components.value if isinstance(components, SequenceNode) else []:
        yield component, ["podTemplate", "metadata"]


def _stamp_object(thing: MappingNode, label: str, run: str, pod_s: int, job_s: int) -> None:
    def add_label(node: Node, *path: str) -> None:
        _set(node, [*path, "metadata", "labels", label], _text(run))

    kind = getattr(_get(thing, "kind"), "value", None)
    add_label(thing)
    if kind in _WITH_PODS:
        add_label(thing, "spec", "template")
    for part, path in _pod_metadata_in(thing) if kind == "DynamoGraphDeployment" else ():
        _set(part, [*path, "labels", label], _text(run))
    if kind in ("Job", "JobSet"):
        _set(thing, ["spec", "ttlSecondsAfterFinished"], _integer(KEEP_FINISHED_S))
    for job in [thing] if kind == "Job" else _jobs_in(thing):
        add_label(job)
        add_label(job, "spec", "template")
        # A Job's clock includes the time that its pods wait for nodes; a pod's starts with its work.
        _limit(job, ["spec", "activeDeadlineSeconds"], job_s)
        _limit(job, ["spec", "template", "spec", "activeDeadlineSeconds"], pod_s)


def stamp(manifests: str, label: str, run: str, pod_s: int, job_s: int) -> str:
    things = [node for node in yaml.compose_all(manifests, yaml.SafeLoader) if isinstance(node, MappingNode)]
    for thing in things:
        thing.flow_style = False  # Helm reads a document that opens with a brace as JSON.
        _stamp_object(thing, label, run, pod_s, job_s)
    return str(yaml.serialize_all(things, allow_unicode=True, explicit_start=True, width=2**20))


if __name__ == "__main__":
    stamped = stamp(sys.stdin.buffer.read().decode(), sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
    sys.stdout.buffer.write(stamped.encode())
