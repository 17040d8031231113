"""Reads and edits a container's flags in place, whether they are list items or part of a shell command."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from benchwatch.model.errors import InputError

_SHELL_WORD = r"""((?:"(?:\\.|[^"\\])*"|'[^']*'|\\\S|[^\s;&|<>"'\\])+)"""
_MODULE = re.compile(r"(?<!\S)dynamo\.\w+(?![^\s;])")


class _Place(NamedTuple):
    """Where a flag's value is written: in the characters `start` to `end` of `words[at]`."""

    words: list[Any]
    at: int
    start: int
    end: int
    in_shell: bool

    @property
    def written(self) -> str:
        return str(self.words[self.at])[self.start : self.end]

    def write(self, text: str) -> None:
        word = str(self.words[self.at])
        self.words[self.at] = word[: self.start] + text + word[self.end :]


class CommandLine:
    def __init__(self, container: dict[str, Any], variables: list[dict[str, Any]]) -> None:
        self._container, self._variables = container, variables

    def _words(self) -> Iterator[tuple[list[Any], int, str]]:
        for words in (self._container.get("command") or [], self._container.get("args") or []):
            yield from ((words, at, str(word)) for at, word in enumerate(list(words)))

    def _variable(self, written: str) -> dict[str, Any] | None:
        """Return the environment entry that `$NAME`, `${NAME}` or `$(NAME)` refers to, if there is one."""
        match = re.fullmatch(r"\$[{(]?(\w+)[})]?", written.strip("\"'"))
        return next((each for each in self._variables if match and each.get("name") == match[1]), None)

    def _places(self, flags: tuple[str, ...]) -> list[_Place]:
        """Return every place where one of the flags has its value."""
        inside, found = re.compile(rf"(?<!\S)(?:{'|'.join(flags)})(?:=|\s+(?:\\\s+)?){_SHELL_WORD}"), []
        for words, at, word in self._words():
            if word in flags and at + 1 < len(words):
                found.append(_Place(words, at + 1, 0, len(str(words[at + 1])), in_shell=False))
            elif (flag := word.partition("=")[0]) in flags:
                found.append(_Place(words, at, len(flag) + 1, len(word), in_shell=False))
            else:
                found += [_Place(words, at, *match.span(1), in_shell=True) for match in inside.finditer(word)]
        return found

    def option(self, flags: tuple[str, ...]) -> str | None:
        """Return the value of any of these equivalent flags, or None. If there are several, the last counts."""
        for place in reversed(self._places(flags)):
            if variable := self._variable(place.written):
                return str(variable.get("value", place.written.strip("\"'")))
            with suppress(ValueError):
                return "".join(shlex.split(place.written)) if place.in_shell else place.written
        return None

    def replace(self, flags: tuple[str, ...], value: str, *, through_variables: bool = True) -> bool:
        """Set the value of each of the flags that is present, and return whether any was.

        If the value is an environment variable, `through_variables` sets the variable instead.
        """
        literal, places = value.replace("$", "$$"), self._places(flags)  # Kubernetes would expand $(NAME).
        for place in reversed(places):
            if not (through_variables and (variable := self._variable(place.written))):
                place.write(shlex.quote(literal) if place.in_shell else literal)
                continue
            variable.pop("valueFrom", None)
            variable["value"] = literal
            if place.in_shell and place.written.startswith("$") and shlex.quote(value) != value:
                place.write(f'"{place.written}"')
        return bool(places)

    def put(self, flags: tuple[str, ...], value: str, *, through_variables: bool = True) -> None:
        """Set the value like `replace`, and add the first of the flags if none is present."""
        if not self.replace(flags, value, through_variables=through_variables):
            self._add([flags[0], value.replace("$", "$$")])

    def remove(self, flag: str) -> None:
        """Remove a flag together with its value."""
        for place in reversed(self._places((flag,))):
            if place.in_shell:
                place._replace(start=len(str(place.words[place.at])[: place.start].rpartition(flag)[0])).write("")
            else:
                del place.words[place.at - (place.start == 0) : place.at + 1]

    def switch(self, flag: str, *, on: bool) -> None:
        """Add or remove a flag that takes no value."""
        pattern = re.compile(rf"\s+{flag}(?![^\s;])")
        is_there = any(word == flag or pattern.search(word) for _, _, word in self._words())
        if on and not is_there:
            self._add([flag])
        for words, at, word in [] if on else reversed(list(self._words())):
            if word == flag:
                del words[at]
            elif pattern.search(word):
                words[at] = pattern.sub("", word)

    def _add(self, new: list[str]) -> None:
        """Add arguments. In a shell command they go right after the module, as a pipe or a command may follow."""
        for words, at, word in self._words():
            if module := [*_MODULE.finditer(word)][-1:] if word.split()[1:] else None:
                words[at] = f"{word[: module[0].end()]} {shlex.join(new)}{word[module[0].end() :]}"
                return
        if any(re.fullmatch(r"-\w*c", word) for _, _, word in self._words()):
            raise InputError(f"{new[0]} cannot be added: the shell command does not name `python3 -m dynamo...` itself")
        self._container["args"] = [*(self._container.get("args") or []), *new]
