"""Reads and edits a DynamoGraphDeployment, in either of its schemas."""

import copy
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchwatch.model.errors import InputError
from benchwatch.model.fields import dig
from benchwatch.model.images import split_image

KIND = "DynamoGraphDeployment"
ASSUMED_VERSION = "1.3.1"
_NAME_BUDGET = 45
_SEMANTIC = re.compile(r"v?((?:0|[1-9]\d*)\.(?:0|[1-9]\d*)\.(?:0|[1-9]\d*))")
_WEIGHTS_FLAGS, _NAME_FLAGS = ("--model", "--model-path"), ("--served-model-name",)


@dataclass(frozen=True)
class Part:
    """A service of v1alpha1, or a component of v1beta1."""

    name: str
    spec: dict[str, Any]
    graph: dict[str, Any]

    @property
    def container(self) -> dict[str, Any]:
        """Made if it is missing."""
        if "services" in self.graph:
            return _made(_made(self.spec, "extraPodSpec"), "mainContainer")
        containers = _made(_made(self.spec, "podTemplate"), "spec").setdefault("containers", [])
        if not any(each.get("name") == "main" for each in containers):
            containers.append({"name": "main"})
        found: dict[str, Any] = next(each for each in containers if each.get("name") == "main")
        return found

    @property
    def _words(self) -> str:
        return " ".join(map(str, [*self.container.get("command", []), *self.container.get("args", [])]))

    @property
    def role(self) -> str:
        """`frontend`, `prefill`, `decode` (also a worker that does both), or what else the part says it is."""
        stated = str(self.spec.get("type") or self.spec.get("componentType") or "")
        if not stated and self.name.lower() == "frontend":
            return "frontend"
        if stated != "worker" and (stated or not self.gpus_per_pod):
            return stated
        # The part's name proves nothing: an aggregated worker may be called VllmPrefillWorker.
        is_prefill = re.search(r"--is-prefill-worker|--disaggregation-mode[ =]prefill", self._words)
        return "prefill" if is_prefill or self.spec.get("subComponentType") == "prefill" else "decode"

    @property
    def is_worker(self) -> bool:
        return self.role in ("prefill", "decode")

    @property
    def replicas(self) -> int:
        return 1 if self.spec.get("replicas") is None else int(self.spec["replicas"])

    @property
    def nodes_per_replica(self) -> int:
        return int(dig(self.spec, "multinode", "nodeCount") or 1)

    @property
    def gpus_per_pod(self) -> int:
        places = [
            dig(owner, "resources", side) or {}
            for owner in (self.spec, self.container)
            for side in ("limits", "requests")
        ]
        return next(
            (int(amount) for place in places for name, amount in place.items() if re.search(r"(^|/)gpu$", name)), 0
        )

    @property
    def pods(self) -> int:
        return self.replicas * self.nodes_per_replica

    def _variable(self, value: str) -> dict[str, Any] | None:
        """The entry that `$NAME`, `${NAME}` or `$(NAME)` stands for."""
        if not (match := re.fullmatch(r"\$[{(]?(\w+)[})]?", value.strip("\"'"))):
            return None
        lists = (self.container.get("env"), self.spec.get("envs"), self.graph.get("envs"), self.graph.get("env"))
        return next((each for entries in lists for each in entries or [] if each.get("name") == match[1]), None)

    def _places(self, flags: tuple[str, ...]) -> Iterator[tuple[list[Any], int, re.Match[str] | None]]:
        """Where each flag's value is: a whole word, or a match inside `--flag=value` or a shell's string."""
        inside = re.compile(rf"""(?<!\S)(?:{"|".join(flags)})(?:=|\s+(?:\\\s+)?)("[^"]*"|'[^']*'|\S+)""")
        for words in (self.container.get("command", []), self.container.get("args", [])):
            for index, word in enumerate(words):
                if word in flags and index + 1 < len(words):
                    yield words, index + 1, None
                elif match := inside.search(str(word)):
                    yield words, index, match

    def option(self, flags: tuple[str, ...]) -> str | None:
        for words, index, match in self._places(flags):
            written = match[1] if match else str(words[index])
            return str((self._variable(written) or {}).get("value", written.strip("\"'")))
        return None

    def set_option(self, flags: tuple[str, ...], value: str) -> None:
        # Kubernetes would expand $(NAME) in an argument or a variable.
        literal = value.replace("$", "$$")
        for words, index, match in self._places(flags):
            written = match[1] if match else str(words[index])
            in_shell = match is not None and match[0] != match.string
            if variable := self._variable(written):
                variable.pop("valueFrom", None)
                variable["value"] = literal
                would_split = in_shell and written.startswith("$") and shlex.quote(value) != value
                written = f'"{written}"' if would_split else written
            else:
                written = shlex.quote(literal) if in_shell else literal
            words[index] = match.string[: match.start(1)] + written + match.string[match.end(1) :] if match else written


def _made(owner: dict[str, Any], key: str) -> dict[str, Any]:
    owner[key] = made = owner.get(key) or {}
    return made


def is_graph(thing: Any) -> bool:
    return bool(dig(thing, "kind") == KIND)


def parts_of(thing: dict[str, Any]) -> list[Part]:
    graph = thing.get("spec") or {}
    named = (graph.get("services") or {}).items() or [(each["name"], each) for each in graph.get("components") or []]
    return [Part(str(name), spec, graph) for name, spec in named]


def name_budget(thing: dict[str, Any]) -> int:
    """The longest name under which Grove can still name every part's pods."""
    needs = [2 * len(part.name) + 4 if part.spec.get("multinode") else len(part.name) for part in parts_of(thing)]
    if (budget := _NAME_BUDGET - max(needs, default=0)) < 6:
        raise InputError(f"the names of the {KIND}'s parts leave {budget} of {_NAME_BUDGET} characters; shorten them")
    return budget


def endpoint_of(thing: dict[str, Any]) -> str | None:
    for part in (part for part in parts_of(thing) if part.role == "frontend"):
        service = f"{thing['metadata']['name']}-{part.name}".lower().replace(".", "-")
        return f"http://{service}:{part.option(('--http-port',)) or 8000}"
    return None


def edited(
    thing: dict[str, Any], name: str, model: str, image: str | None, version: str | None
) -> tuple[dict[str, Any], list[str]]:
    """With the run's name, model and image, and warnings. All else stays as it was."""
    thing, warnings = copy.deepcopy(thing), set()
    _made(thing, "metadata")["name"] = name
    parts = parts_of(thing)
    if not any(part.is_worker for part in parts):
        raise InputError(f"the {KIND} has no worker")
    for part in parts:
        if "dynamoNamespace" in part.spec:  # Two graphs that share one would serve each other's requests.
            part.spec["dynamoNamespace"] = name
        if part.is_worker or part.role == "frontend":
            _set_model(part, model)
            if image and not _set_image(part, image, version):
                warnings.add(f"the image is taken to hold Dynamo {ASSUMED_VERSION}; set launch.dynamo_version")
    return thing, sorted(warnings)


def _set_model(part: Part, model: str) -> None:
    """A part that serves this model already keeps its weights, which may be a path on a claim."""
    name_flags = _NAME_FLAGS if part.is_worker else ("--model-name",)
    served = part.option(name_flags) or part.option(_WEIGHTS_FLAGS)
    if part.is_worker and not served:
        raise InputError(f"the worker {part.name} has no --model or --model-path to give the recipe's model to")
    if served != model:
        part.set_option(_WEIGHTS_FLAGS, model)
        part.set_option(name_flags, model)


def _set_image(part: Part, image: str, stated: str | None) -> bool:
    """Returns whether Dynamo's version is known. Admission needs it for any tag that is not one."""
    tags = [split_image(each or "")[1] or "" for each in (image, part.container.get("image"))]
    part.container["image"] = image
    if not stated and _SEMANTIC.fullmatch(tags[0]):
        part.spec.pop("runtimeVersionOverride", None)
        return True
    # A date such as 2026.10.12 only looks like a version.
    in_tags = [match[1] for tag in tags if (match := _SEMANTIC.match(tag)) and not re.match(r"\d{4}", match[1])]
    known = stated or part.spec.get("runtimeVersionOverride") or next(iter(in_tags), None)
    part.spec["runtimeVersionOverride"] = known or ASSUMED_VERSION
    return bool(known)
