"""Finds the few lines that matter in a log of any size, without decoding the rest."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from operator import itemgetter
from pathlib import Path
from typing import IO, Any, ClassVar

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from benchwatch.metrics.folds import compacted
from benchwatch.metrics.shelf import Shelf
from benchwatch.metrics.trace import Format, Step, Trace
from benchwatch.model.files import COLOUR

BLOCK_BYTES = 2**16  # Copies of this size stay in the cache.
BATCH_BYTES = 2**18
FOLD_EVERY = 50_000
_DENSE = 200
_LONGEST_LINE = 8 * 2**20
_COLOUR = re.compile(COLOUR.encode())
# As added by `kubectl logs --prefix`, `srun --label` and torchrun. As one pattern they take ten times as long.
_POD_OR_TASK = re.compile(r"\[pod/[^\]]+\]| *\d+: ")
_RANK = re.compile(r"\[(?:rank|default) ?\d+\]:")


class LineReader:
    format: ClassVar[Format]
    markers: ClassVar[tuple[bytes, ...]]
    """Only lines that hold one of these are passed to `read`."""

    def __init__(self, source: Path) -> None:
        self.trace = Trace(self.format, source)
        self.recognised = False
        self.shelf, self._folded_to = Shelf(), 0

    def read(self, line: str) -> None:
        """`line` ends with a newline unless the file was cut short."""
        raise NotImplementedError

    def read_all(self, lines: bytes) -> None:
        """For a reader that can do better than one at a time. Some of them may hold no marker."""
        for line in filter(re.compile(b"|".join(map(re.escape, self.markers))).search, BytesIO(lines)):
            self.read(line.decode(errors="replace"))

    def add(self, step: Step, line: str) -> None:
        """Earlier steps may be folded now, so a reader changes only its newest."""
        steps = self.trace.steps
        if len(steps) >= self._folded_to + FOLD_EVERY:
            steps[self._folded_to :] = compacted(steps[self._folded_to :], self.shelf)
            self._folded_to = len(steps)
        step.host, step.config = host_of(line), self.trace.config
        steps.append(step)
        self.recognised = True

    def configure(self, **facts: Any) -> None:
        for name, fact in facts.items():
            if fact is not None and fact != getattr(self.trace.config, name):
                self.trace.config = replace(self.trace.config, **{name: fact})
        self.recognised = True


class Feeder:
    """Looks for all the readers' markers in one pass."""

    def __init__(self, readers: Sequence[LineReader]) -> None:
        markers = [(marker, reader) for reader in readers for marker in reader.markers]
        self._readers = [reader for _, reader in markers]
        self._search = BytesAhoCorasick([marker for marker, _ in markers], MatchKind.LeftmostFirst)

    def wants(self, text: bytes) -> bool:
        return bool(self._search.find_matches_as_indexes(_plain(text)))

    def feed(self, file: IO[bytes]) -> None:
        batches = {reader: bytearray() for reader in self._readers}
        while block := file.read(BLOCK_BYTES):
            self._sort_into(batches, _plain(block + file.readline(_LONGEST_LINE)))
            for reader, batch in batches.items():
                if batch and (len(batch) >= BATCH_BYTES or not batch.endswith(b"\n")):
                    reader.read_all(bytes(batch))
                    batch.clear()
        for reader, batch in batches.items():
            reader.read_all(bytes(batch))

    def _sort_into(self, batches: dict[LineReader, bytearray], block: bytes) -> None:
        matches, read_to = self._search.find_matches_as_indexes(block), dict.fromkeys(batches, 0)
        if len(matches) >= _DENSE:  # Picking the lines out would cost more than it saves.
            for reader in {self._readers[marker] for marker in set(map(itemgetter(0), matches))}:
                batches[reader] += block
            return
        for marker, found, _ in matches:
            if found >= read_to[reader := self._readers[marker]]:
                end = read_to[reader] = block.find(b"\n", found) + 1 or len(block)
                batches[reader] += block[block.rfind(b"\n", 0, found) + 1 : end]


def host_of(line: str) -> str:
    host = _POD_OR_TASK.match(line, 0, 200) or _RANK.search(line, 0, 200)
    return host[0] if host else ""


def _plain(text: bytes) -> bytes:
    text = text.replace(b"\r", b"\n")
    return _COLOUR.sub(b"", text) if b"\x1b" in text else text


def number(value: object) -> float | None:
    """None for anything that is not a number; NaN and infinity are numbers."""
    try:
        return float(value) if isinstance(value, (str, int, float)) else None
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
