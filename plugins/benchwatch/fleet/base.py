"""What every kind of cluster tells about all of its runs."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple


class Leftover(NamedTuple):
    """What one run has on the cluster."""

    name: str
    things: list[str]
    deadline: dt.datetime | None
    folder: str | None


class Fleet(ABC):
    key: Hashable
    """The same for two that reach the same place in the same way."""
    look_every_s: float = 2

    @abstractmethod
    async def aclose(self) -> None: ...

    @abstractmethod
    async def read_queue(self) -> tuple[str | None, Any]:
        """Its text, and the version that `write_queue` needs."""

    @abstractmethod
    async def write_queue(self, text: str | None, version: Any) -> bool:
        """False if someone else has written since that version. None removes it."""

    @abstractmethod
    async def holding(self, names: Collection[str]) -> set[str]:
        """Those of the runs whose workloads have GPUs, or may still take some."""

    @abstractmethod
    async def leftovers(self) -> list[Leftover]:
        """Of live runs too."""

    @abstractmethod
    async def remove(self, name: str) -> None:
        """All that has that run's label."""
