"""A recipe's manifests, from files to the objects of one run."""

import re
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Any

from benchwatch.model.errors import InputError
from benchwatch.model.fields import as_text, dig
from benchwatch.model.names import MAX_NAME_LENGTH, digest, workload_name
from benchwatch.model.run import Run
from benchwatch.model.secrets import without_secrets
from benchwatch.recipes import dynamo
from benchwatch.recipes.documents import read_documents
from benchwatch.recipes.rendering import Filler

Object = dict[str, Any]
# Kubernetes wants text under these, where "{{ gpus }}" alone would give a number.
_TEXT_UNDER = ("args", "command", "value", "image", "labels", "matchLabels", "annotations", "data", "gpu")
_OCTAL_UNDER = ("mode", "defaultMode")


def read_objects(files: Sequence[str | Path]) -> list[Object]:
    found = []
    for file in map(Path, files):
        for document in read_documents(file):
            for thing in document["items"] if dig(document, "kind") == "List" else [document]:
                if not (dig(thing, "apiVersion") and dig(thing, "kind") and dig(thing, "metadata", "name")):
                    raise InputError(f"{file}: each object needs apiVersion, kind and metadata.name")
                found.append(thing)
    return found


def name_length(things: Sequence[Object]) -> int:
    return min([MAX_NAME_LENGTH, *(dynamo.name_budget(thing) for thing in things if dynamo.is_graph(thing))])


def with_objects(run: Run, written: Sequence[Object], filler: Filler, volatile: Set[str]) -> Run:
    recipe, things, warnings = run.recipe, [], list(run.warnings)
    version = recipe.launch.dynamo_version if recipe.launch else None
    if sum(map(dynamo.is_graph, written)) > 1:
        raise InputError(f"the manifests hold more than one {dynamo.KIND}")
    for thing in typed(filler.fill(list(written))):
        if dynamo.is_graph(thing):
            length = dynamo.name_budget(thing)
            name = run.name if len(run.name) <= length else workload_name(recipe.name, run.run_id, length)
            thing, notes = dynamo.edited(thing, name, recipe.model, recipe.image, version)
            warnings += notes
        elif run.name not in str(thing["metadata"]["name"]):
            warnings.append(
                f"{thing['kind']} {thing['metadata']['name']} lacks {{{{ name }}}}, so two runs cannot overlap"
            )
        things.append(thing)
    check_images(things, "Write {{ image }}, or give the recipe an `image`.")
    stable = [_without_identity(thing) if dynamo.is_graph(thing) else thing for thing in written]
    part = digest(without_secrets(filler.apart_from(volatile, stable)))
    run = run.with_(
        objects=things, warnings=warnings, fingerprint_parts={**run.fingerprint_parts, "launch.manifests": part}
    )
    return run.with_recipe(endpoint=recipe.endpoint or _endpoint(things))


def check_images(things: Sequence[Object], advice: str) -> None:
    for image in (image for image in _images(list(things)) if "${" in image):
        raise InputError(f"the image '{image}' has a leftover ${{...}}. {advice}")


def typed(data: Any, under: str = "") -> Any:
    if isinstance(data, dict):
        is_text = under in _TEXT_UNDER
        return {str(key): typed(value, under if is_text else str(key)) for key, value in data.items()}
    if isinstance(data, list):
        return [typed(value, under) for value in data]
    if under in _OCTAL_UNDER and re.fullmatch(r"0o?[0-7]{3,4}", str(data)):
        return int(data, 8)
    data = as_text(data) if under in _TEXT_UNDER else data
    return str(data) if isinstance(data, str) else data


def _images(data: Any) -> Iterator[str]:
    for key, value in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield from [value] if key == "image" and isinstance(value, str) else _images(value)


def _without_identity(data: Any) -> Any:
    """Without what the editor replaces."""
    if isinstance(data, list):
        return [_without_identity(value) for value in data]
    if not isinstance(data, dict):
        return data
    replaced = ("image", "dynamoNamespace", "runtimeVersionOverride", *["metadata"] * dynamo.is_graph(data))
    return {key: _without_identity(value) for key, value in data.items() if key not in replaced}


def _endpoint(things: Sequence[Object]) -> str | None:
    """A graph's frontend, else the only port of the only Service."""
    for graph in filter(dynamo.is_graph, things):
        return dynamo.endpoint_of(graph)
    services = [thing for thing in things if thing["kind"] == "Service"]
    ports = [(each["metadata"]["name"], port["port"]) for each in services for port in dig(each, "spec", "ports") or []]
    return "http://{}:{}".format(*ports[0]) if len(ports) == 1 else None
