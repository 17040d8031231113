"""Keeps what is seldom read again out of memory."""

import os
import weakref
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

_IN_MEMORY_BYTES = 2**20


class Shelved(NamedTuple):
    shelf: "Shelf"
    at: int
    length: int

    def read(self) -> bytes:
        self.shelf.file.seek(self.at)
        return self.shelf.file.read(self.length)


class Shelf:
    """A temporary file, which lasts as long as anything on it is in use."""

    def __init__(self) -> None:
        self.file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def put(self, content: bytes) -> Shelved:
        return Shelved(self, self.file.seek(0, os.SEEK_END), self.file.write(content))
