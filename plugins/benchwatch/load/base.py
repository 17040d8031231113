"""Where the probe and the load generator run. The launcher's release removes both, with the server."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from typing import Any

from benchwatch.model.notes import Workload
from benchwatch.model.run import Run


class Client(ABC):
    def __init__(self, run: Run, aiperf_command: Sequence[str]) -> None:
        self.run, self.aiperf_command = run, aiperf_command

    @abstractmethod
    def check(self) -> None:
        """Refuses, without a cluster, a load that could not be started here."""

    @abstractmethod
    async def start(self, role: str, attempt: str, orders: dict[str, Any]) -> Workload:
        """Runs `runner.py` with those orders, or adopts the one that an earlier try started in that role."""

    @abstractmethod
    def output(self, job: Workload) -> AsyncGenerator[bytes]:
        """Its lines from the first, perhaps repeated, until it has ended. Raises if it can never start."""

    @abstractmethod
    async def fetch_files(self, job: Workload, target: Path) -> None:
        """A folder for each point, as far as the job has come."""

    @abstractmethod
    async def stop(self, job: Workload) -> None: ...
