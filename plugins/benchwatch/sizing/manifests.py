"""Each candidate's DynamoGraphDeployment, from the user's file or a shipped one."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from benchwatch.model.errors import InputError, suggest
from benchwatch.model.names import digest, slug
from benchwatch.recipes import dynamo
from benchwatch.recipes.dynamo.editing import Claim, workers_of
from benchwatch.recipes.dynamo.layout import Layout, set_layout
from benchwatch.recipes.dynamo.parts import BACKENDS
from benchwatch.recipes.manifests import Object, check_images, read_objects, typed


class _Dumper(yaml.SafeDumper):
    """Quotes the text that only Kubernetes would read as a number or a boolean, such as 12e4567 or y."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"([-+]?[\d._]+[eE][-+]?\d+|0o[0-7]+|[yYnN])$"), None
)


def read_template(file: Path | None, backend: str | None) -> list[Object]:
    """With exactly one graph. A file's other objects go along unchanged."""
    if backend not in (None, *BACKENDS):
        raise InputError(f"--backend: unknown engine '{backend}'. {suggest(str(backend), BACKENDS)}")
    things: list[Object] = typed(
        read_objects([file or Path(__file__).with_name("graphs") / f"{backend or 'vllm'}.yaml"])
    )
    if (count := sum(map(dynamo.is_graph, things))) != 1:
        raise InputError(f"{file} holds {count} of {dynamo.KIND}, and must hold one")
    for worker in workers_of(graph_in(things)):
        if backend and worker.backend not in (None, backend):
            raise InputError(f"--backend is {backend}, but the worker {worker.name} of {file} runs {worker.backend}")
        if backend and not worker.backend:
            worker.graph["backendFramework"] = backend
    return things


def graph_in(things: list[Object]) -> Object:
    return next(filter(dynamo.is_graph, things))


@dataclass(frozen=True)
class Deployment:
    template: list[Object]
    model: str
    weights: str | Claim | None
    image: str | None
    dynamo_version: str | None

    def manifest(self, layout: Layout, gpus_per_node: int) -> tuple[str, list[str]]:
        """And warnings. Every worker gets that layout."""
        given = graph_in(self.template)
        graph, _ = dynamo.edited(given, "", self.model, None, None, self.weights)
        for worker in workers_of(graph):
            set_layout(worker, layout, gpus_per_node)
        # Only now is its budget known: a worker on several nodes leaves less room for the name.
        name = self._name(layout, dynamo.name_budget(graph, least=2))
        graph, warnings = dynamo.edited(graph, name, self.model, self.image, self.dynamo_version)
        things: list[Any] = [graph if thing is given else thing for thing in self.template]
        check_images(things, "Give --image.")
        return yaml.dump_all(things, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20), warnings

    def _name(self, layout: Layout, length: int) -> str:
        """One that is cut short has a digest, so that names still differ."""
        whole = f"{slug(self.model.rpartition('/')[2], 63)}-{layout}"
        if len(whole) <= length:
            return whole
        unique = digest([self.model, layout], 4)
        ending = (
            f"{layout}-{unique}" if len(f"{layout}-{unique}") <= length else f"{layout.strategy[0]}{unique}"[:length]
        )
        room = length - len(ending) - 1
        return f"{slug(whole, room)}-{ending}" if room > 0 else ending
