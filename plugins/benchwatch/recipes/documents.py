"""Reads YAML so that what was typed is what arrives.

YAML 1.1 turns `1.10` into 1.1, `10:29` into 629, `010` into 8, `no` into false and `2026-03-01` into a date.
Here a plain scalar is a number only if printing that number gives the same text back.
"""

import re
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from benchwatch.model.errors import InputError
from benchwatch.model.fields import Sourced

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 4 * 2**20, 100, 500_000
_PLAIN, _MERGE = "tag:benchwatch:plain", "tag:yaml.org,2002:merge"


def scalar(text: str) -> str | int | float | bool | None:
    """Return the value of an unquoted YAML scalar, by the rule above."""
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if text in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return text.lower() == "true"
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and str(float(text)) == text:
        return float(text)
    return text


class Bounded(yaml.composer.Composer):
    """Limits a document's depth and size, because a few lines of aliases can expand to billions of values."""

    _depth = 0

    @cached_property
    def _extents(self) -> dict[yaml.Node, tuple[int, int]]:
        """The number of values and the depth of each node, with its aliases expanded."""
        return {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        place = self.peek_event()  # type: ignore[attr-defined]
        self._check(place, 1, 1)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if node not in self._extents:
            inside = node.value if isinstance(node, yaml.CollectionNode) else []
            inside = chain.from_iterable(inside) if isinstance(node, yaml.MappingNode) else inside
            parts = [self._extents.get(each, (1, 1)) for each in inside]
            self._extents[node] = 1 + sum(size for size, _ in parts), 1 + max((depth for _, depth in parts), default=0)
        self._check(place, *self._extents[node])
        return node

    def _check(self, place: Any, size: int, depth: int) -> None:
        if self._depth + depth > MAX_DEPTH:
            raise _error(place, f"it is nested more than {MAX_DEPTH} deep")
        if size > MAX_VALUES:
            raise _error(place, f"its aliases make more than {MAX_VALUES:,} values")


class TextLoader(Bounded, yaml.BaseLoader):
    """A YAML loader that keeps every scalar as text."""


class TypingLoader(Bounded, yaml.SafeLoader):
    """A YAML loader that gives scalars their types by the usual rules of YAML 1.1."""


class _Loader(TypingLoader):
    """The loader for benchwatch's own files. It refuses repeated keys, and each string remembers its file."""

    file: Path

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            return _MERGE if value == "<<" else _PLAIN
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _error(key, 'a value that starts with {{ needs quotes, like "{{ image }}"')
            if key.value in seen:
                raise _error(key, f"the key '{key.value}' is repeated")
            seen.add(key.value)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag == _PLAIN:
            value = scalar(node.value)
        elif node.tag.rpartition(":")[2] in ("str", "int", "float", "map", "seq"):
            # With `deep`, an anchor that contains itself is an error instead of an endless value.
            value = super().construct_object(node, deep=True)
        else:
            raise _error(node, f"the tag {node.tag} is not supported")
        return Sourced.at(value, self.file) if isinstance(value, str) else value


def _error(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def read_text(file: Path, most: int = MAX_BYTES) -> str:
    """Return the text of a UTF-8 file without its byte order mark. Raise if it is longer than `most` characters."""
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(most + 1)
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from None
    if len(text) > most:
        raise InputError(f"{file} is larger than the {most // 2**20} MiB that such a file may be")
    return text


def read_mapping(file: Path) -> dict[Any, Any]:
    documents = read_documents(file) or [{}]
    if len(documents) > 1 or not isinstance(documents[0], dict):
        raise InputError(f"{file}: expected a mapping of keys to values, and only one")
    return documents[0]


def read_documents(file: Path) -> list[Any]:
    text = read_text(file)
    try:
        loader, documents = _Loader(text), []
        loader.file = file
        while loader.check_data():  # type: ignore[no-untyped-call]
            documents.append(loader.get_data())
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        if ":\xa0" in text:
            problem += ". A colon in this file is followed by a no-break space: type a plain one."
        raise InputError(f"{file}{line}: {problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid YAML: {error}") from None
    return [document for document in documents if document is not None]
