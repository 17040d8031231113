"""Builds a DynamoGraphDeployment for each candidate layout, from the user's file or a built-in one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchwatch.model.errors import InputError, suggest
from benchwatch.model.names import digest, slug
from benchwatch.recipes import dynamo
from benchwatch.recipes.dynamo.editing import Claim, workers_of
from benchwatch.recipes.dynamo.layout import Layout, set_layout
from benchwatch.recipes.dynamo.lone_worker import is_disaggregated, keep_one_worker
from benchwatch.recipes.dynamo.parts import BACKENDS
from benchwatch.recipes.manifests import Object, check_images, read_objects, typed

Shares = Mapping[str, tuple[Layout, int | None]]
"""The layout and the replicas of each role. The keys are `prefill` and `decode`, or `worker` for all workers."""


class _Dumper(yaml.SafeDumper):
    """Quotes the text that only Kubernetes would read as a number or a boolean, such as 12e4567 or y."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"([-+]?[\d._]+[eE][-+]?\d+|0o[0-7]+|[yYnN])$"), None
)


def _as_yaml(objects: list[Object]) -> str:
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)


def read_template(file: Path | None, backend: str | None) -> list[Object]:
    """Return the objects in the user's file, or in the built-in one for `backend`. Exactly one must be a graph."""
    if backend not in (None, *BACKENDS):
        raise InputError(f"--backend: unknown engine '{backend}'. {suggest(str(backend), BACKENDS)}")
    objects: list[Object] = typed(
        read_objects([file or Path(__file__).with_name("graphs") / f"{backend or 'vllm'}.yaml"])
    )
    if (count := sum(map(dynamo.is_graph, objects))) != 1:
        raise InputError(f"{file} holds {count} objects of kind {dynamo.KIND}, but must hold exactly one")
    for worker in workers_of(graph_in(objects)):
        if backend and worker.backend not in (None, backend):
            raise InputError(f"--backend is {backend}, but the worker {worker.name} of {file} runs {worker.backend}")
        if backend and not worker.backend:
            worker.graph["backendFramework"] = backend
    return objects


def graph_in(objects: list[Object]) -> Object:
    return next(filter(dynamo.is_graph, objects))


@dataclass(frozen=True)
class Deployment:
    """A manifest to start from, with the model, weights and image to put into it."""

    template: list[Object]
    model: str
    weights: str | Claim | None
    image: str | None
    dynamo_version: str | None

    @property
    def stem(self) -> str:
        return slug(self.model.rpartition("/")[2], 63)

    @property
    def is_disaggregated(self) -> bool:
        return is_disaggregated(graph_in(self.template))

    def manifest(self, layout: Layout, gpus_per_node: int) -> tuple[str, list[str]]:
        """Return the YAML in which every worker has `layout`, and any warnings."""
        objects, warnings = self._objects(self._graph(), {"worker": (layout, None)}, gpus_per_node)
        return _as_yaml(objects), [
            each.replace("set launch.dynamo_version", "give --dynamo-version") for each in warnings
        ]

    def recommended(self, shares: Shares, gpus_per_node: int) -> str:
        return _as_yaml(self._objects(self._graph(), shares, gpus_per_node)[0])

    def lone_worker(self, layout: Layout, gpus_per_node: int) -> list[Object]:
        """Return a graph with a single worker of `layout`, for a profile to measure.

        The file's other objects are left out, because several graphs would share them.
        """
        keep_one_worker(graph := self._graph())
        return [graph_in(self._objects(graph, {"worker": (layout, 1)}, gpus_per_node)[0])]

    def _graph(self) -> Object:
        return dynamo.edited(graph_in(self.template), "", self.model, None, None, self.weights)[0]

    def _objects(self, graph: Object, shares: Shares, gpus_per_node: int) -> tuple[list[Object], list[str]]:
        for worker in workers_of(graph):
            layout, replicas = shares.get(worker.role) or shares["worker"]
            set_layout(worker, layout, gpus_per_node, replicas)
        # The name comes last, because a worker on several nodes leaves less room for it.
        name = self._name("-".join(str(layout) for layout, _ in shares.values()), dynamo.name_budget(graph, least=2))
        graph, warnings = dynamo.edited(graph, name, self.model, self.image, self.dynamo_version)
        objects = [graph if dynamo.is_graph(obj) else obj for obj in self.template]
        check_images(objects, "Give --image.")
        return objects, warnings

    def _name(self, layout: str, length: int) -> str:
        """Return the graph's name, of at most `length` characters. A shortened name gets a hash to keep it unique."""
        whole = f"{self.stem}-{layout}"
        if len(whole) <= length:
            return whole
        unique = digest([self.model, layout], 4)
        ending = f"{layout}-{unique}" if len(f"{layout}-{unique}") <= length else f"{layout[0]}{unique}"[:length]
        room = length - len(ending) - 1
        return f"{slug(whole, room)}-{ending}" if room > 0 else ending
