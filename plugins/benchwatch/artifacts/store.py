"""What every artifact store does. Paths are relative to the store's `url`, with forward slashes."""

import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from benchwatch.model.errors import RunError

Item = TypeVar("Item")
Result = TypeVar("Result")
PARALLEL_TRANSFERS = 8


class NoSuchSourceError(RunError):
    pass


class Entry(NamedTuple):
    path: str
    size: int


class Source(Protocol):
    """A place where a workload leaves files."""

    url: str

    def entries(self) -> list[Entry]:
        """Every file, at any depth; none if the place does not exist."""

    def download(self, path: str, target: Path) -> None:
        """Raises unless the copy's checksum is right."""

    def clear(self) -> None: ...


class Store(Source, Protocol):
    def below(self, folder: str) -> "Store": ...

    def upload(self, source: Path, path: str) -> None:
        """Checksummed, and never seen half-written."""

    def read(self, path: str, last_bytes: int | None = None) -> bytes | None:
        """None if there is no such file."""

    def write(self, path: str, content: bytes) -> None: ...

    def create(self, path: str, content: bytes) -> bool:
        """False if the file exists. Of several who try at once, one succeeds."""

    def delete(self, path: str) -> None:
        """Succeeds if there is no such file."""


def in_parallel(action: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(PARALLEL_TRANSFERS) as pool:
        return list(pool.map(action, items))


def sha256_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
