"""What every launcher does. Each method can be repeated, and from another machine."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from benchwatch.artifacts import open_store
from benchwatch.artifacts.logs import RunLogs
from benchwatch.artifacts.store import Source
from benchwatch.model.fields import format_duration
from benchwatch.model.launch import Launch
from benchwatch.model.run import Run
from benchwatch.model.run_state import Launched, Status, Workload
from benchwatch.model.secrets import Scrubber


@dataclass(frozen=True)
class Preview:
    text: str
    """What would be launched, without secrets."""
    launch: Launch | None
    """With whatever could move, such as a remote chart's version, pinned."""
    nodes: int | None = None
    gpus: int | None = None
    """None where only the recipe can say."""
    decode_gpus: int | None = None
    image: str | None = None
    """The trainer's, as rendered."""
    runs_the_image: bool = True
    fingerprint_parts: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    """Recipe keys, completed from the files that are launched."""
    warnings: list[str] = field(default_factory=list)


class Launcher(ABC):
    """A subclass is made with the run, its cluster and the `Access` to that."""

    cluster_kind: ClassVar[str]
    logs_outlast_the_workload = False

    def __init__(self, run: Run) -> None:
        self.run = run

    @property
    def logs(self) -> RunLogs:
        return RunLogs(open_store(self.run.folder))

    @abstractmethod
    async def preview(self, *, launchable: bool) -> Preview:
        """Needs no cluster. If `launchable`, it also looks for what the launch needs on this machine."""

    @abstractmethod
    async def start(self, attempt: str) -> list[Workload]:
        """Adopts the workload if an earlier try of this attempt started it."""

    @abstractmethod
    def observe(self, launched: Launched, *, save_logs: bool) -> AsyncGenerator[Status]:
        """Yields on every change, and at least every few seconds, until it is closed."""

    @abstractmethod
    async def fetch(self, launched: Launched) -> None:
        """Saves what is still missing of the logs."""

    @abstractmethod
    async def halt(self, launched: Launched) -> None:
        """Frees the GPUs of that very attempt, and leaves its files to be collected."""

    @abstractmethod
    async def stop(self, attempts: Collection[str] = ()) -> None:
        """Removes all that those attempts started, else any, and returns once it is gone."""

    @abstractmethod
    async def end_by(self, deadline: dt.datetime) -> None:
        """Brings forward the deadline of a workload that cannot count its own from the start of work."""

    @abstractmethod
    async def scrubber(self) -> Scrubber:
        """Knows the secrets that the workload was given."""

    def lasting_files(self, launched: Launched) -> list[str]:
        """The places on the cluster that the release leaves, and the janitor empties later."""
        return [each for each in (*self.run.output_locations, *launched.outputs) if each.startswith("pvc://")]

    @asynccontextmanager
    async def source(self, location: str) -> AsyncIterator[Source]:
        """Opens a place where the workload wrote files."""
        yield open_store(location)


def out_of_time(run: Run) -> str:
    return f"it did not finish within its timeout of {format_duration(run.recipe.timeout)}"


def out_of_queue_time(run: Run) -> str:
    return f"it did not start within its queue_timeout of {format_duration(run.recipe.queue_timeout)}"
