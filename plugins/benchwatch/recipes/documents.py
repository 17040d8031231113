"""Reads YAML so that what was typed is what arrives.

YAML 1.1 turns `1.10` into 1.1, `10:29` into 629, `010` into 8, `no` into false and `2026-03-01` into a date.
Here a plain scalar is a number only if printing that number gives the same text back.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from benchwatch.model.errors import InputError
from benchwatch.model.fields import Sourced

_PLAIN, _MERGE = "tag:benchwatch:plain", "tag:yaml.org,2002:merge"


def scalar(text: str) -> str | int | float | bool | None:
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if text in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return text.lower() == "true"
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and str(float(text)) == text:
        return float(text)
    return text


class _Loader(yaml.SafeLoader):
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
            # Deep, so that an anchor which holds itself is an error and not an endless value.
            value = super().construct_object(node, deep=True)
        else:
            raise _error(node, f"the tag {node.tag} is not supported")
        return Sourced.at(value, self.file) if isinstance(value, str) else value


def _error(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from None


def read_mapping(file: Path) -> dict[Any, Any]:
    documents = read_documents(file) or [{}]
    if len(documents) > 1 or not isinstance(documents[0], dict):
        raise InputError(f"{file}: expected a mapping of keys to values, and only one")
    return documents[0]


def read_documents(file: Path) -> list[Any]:
    try:
        loader, documents = _Loader(read_text(file)), []
        loader.file = file
        while loader.check_data():  # type: ignore[no-untyped-call]
            documents.append(loader.get_data())
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"{file}{line}: {problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid YAML: {error}") from None
    return [document for document in documents if document is not None]
