"""The interface through which every kind of cluster reports on all of its runs."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple


class Leftover(NamedTuple):
    """Everything that one run has on the cluster."""

    name: str
    things: list[str]
    deadline: dt.datetime | None
    folder: str | None


class Fleet(ABC):
    key: Hashable
    """Two fleets have the same key if they reach the same place with the same credentials."""
    poll_every_s: float = 2

    @abstractmethod
    async def aclose(self) -> None: ...

    @abstractmethod
    async def read_queue(self) -> tuple[str | None, Any]:
        """Return the queue's JSON, or None if there is no queue, and the version that `write_queue` needs."""

    @abstractmethod
    async def write_queue(self, text: str | None, version: Any) -> bool:
        """Replace the queue, or remove it if `text` is None. Return False if it has changed since `version`."""

    @abstractmethod
    async def holding(self, names: Collection[str]) -> set[str]:
        """Return those of the named runs whose workloads hold GPUs, or may still take some."""

    @abstractmethod
    async def leftovers(self) -> list[Leftover]:
        """Return what each run has on the cluster, including the runs that are still alive."""

    @abstractmethod
    async def remove(self, name: str) -> None:
        """Remove everything that carries the label of the named run."""
