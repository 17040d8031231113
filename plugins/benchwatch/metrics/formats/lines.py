"""Finds the few lines that matter in a log of any size, without decoding the rest."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, ClassVar

from benchwatch.metrics.trace import Format, Step, Trace

BLOCK_BYTES = 4 * 2**20
_COLOUR = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
# As added by `kubectl logs --prefix`, `srun --label` and torchrun.
_HOST = re.compile(r"^\[pod/[^\]]+\]|^ *\d+: |\[(?:rank|default) ?\d+\]:")


class LineReader:
    format: ClassVar[Format]
    markers: ClassVar[tuple[bytes, ...]]
    """Only lines that hold one of these are passed to `read`."""

    def __init__(self, source: Path) -> None:
        self.trace = Trace(self.format, source)
        self.recognised = False

    def read(self, line: str) -> None:
        """`line` ends with a newline unless the file was cut short."""
        raise NotImplementedError

    def add(self, step: Step, line: str) -> None:
        host = _HOST.search(line, 0, 200)
        step.host, step.config = host[0] if host else "", self.trace.config
        self.trace.steps.append(step)
        self.recognised = True

    def configure(self, **facts: Any) -> None:
        known = self.trace.config
        changed = {name: fact for name, fact in facts.items() if fact not in (None, getattr(known, name))}
        if changed:
            self.trace.config = replace(known, **changed)
        self.recognised = True


def feed(file: IO[bytes], readers: Sequence[LineReader]) -> None:
    for block in _blocks(file):
        for reader in readers:
            for line in _lines_with(reader.markers, block):
                reader.read(line.decode(errors="replace"))


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    while block := file.read(BLOCK_BYTES):
        block = (block + file.readline(BLOCK_BYTES)).replace(b"\r", b"\n")
        yield _COLOUR.sub(b"", block) if b"\x1b" in block else block


def _lines_with(markers: tuple[bytes, ...], block: bytes) -> list[bytes]:
    spans = set()
    for marker in markers:
        end = 0
        while (found := block.find(marker, end)) >= 0:
            end = block.find(b"\n", found) + 1 or len(block)
            spans.add((block.rfind(b"\n", 0, found) + 1, end))
    return [block[start:end] for start, end in sorted(spans)]


def number(value: object) -> float | None:
    """None for anything that is not a number; NaN and infinity are numbers."""
    try:
        return float(value) if isinstance(value, str | int | float) else None
    except (ValueError, OverflowError):
        return None


def count(value: object) -> int | None:
    found = number(value)
    return int(found) if found is not None and found.is_integer() and 0 <= found < 2**53 else None


def fields(text: str, separator: str) -> dict[str, str]:
    """The `name: value` pairs of a line. One that the end of the file may have cut is left out."""
    found = {}
    parts = text.split(separator)
    for part in parts:
        name, _, value = part.partition(":")
        if words := value.split(maxsplit=1):
            cut = part is parts[-1] and not text[-1].isspace() and words[0][-1] in "0123456789."
            if not cut:
                found[name.strip()] = words[0]
    return found


def json_object(line: str) -> dict[str, Any]:
    """The object in a line, behind any prefix; empty if there is none or it is cut short."""
    try:
        found = json.loads(line[line.index("{") :])
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
