"""Where the probe and the load generator run. The launcher's release removes both, with the server."""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from typing import Any

from benchwatch.load.orders import PROBE, load_of, probe_orders, sweep_orders
from benchwatch.load.runner import API_KEY
from benchwatch.model.errors import InputError, RunError
from benchwatch.model.run import Run
from benchwatch.model.run_state import Status, Workload
from benchwatch.model.serving import Point


class ServerEndedError(RunError):
    def __init__(self, status: Status) -> None:
        super().__init__(status.reason)
        self.status = status


class Client(ABC):
    def __init__(self, run: Run) -> None:
        self.run, self.command = run, run.cluster.generator(load_of(run.recipe).generator).command

    @abstractmethod
    def check(self) -> None:
        """Refuses, without a cluster, a load that could not be started here."""

    def key_from_the_environment(self) -> dict[str, str]:
        """The variable that `runner.py` reads the recipe's `api_key.env` from."""
        if not (variable := self.run.recipe.api_key and self.run.recipe.api_key.env):
            return {}
        if not os.environ.get(variable):
            raise InputError(f"api_key: the variable {variable} is not set")
        return {API_KEY: os.environ[variable]}

    def orders(self, points: Sequence[Point], sweep: int) -> dict[str, Any]:
        return sweep_orders(self.run.recipe, self.command, points, sweep)

    async def start_probe(self, attempt: str) -> list[Workload]:
        return [await self.start(PROBE, attempt, probe_orders(self.run.recipe))]

    @abstractmethod
    async def start(self, role: str, attempt: str, orders: dict[str, Any]) -> Workload:
        """Runs `runner.py` with those orders, or adopts the one that an earlier try started in that role."""

    @abstractmethod
    def output(self, job: Workload) -> AsyncGenerator[bytes]:
        """Its lines from the first, perhaps repeated, until it has ended. Raises if it can never start or finish."""

    @abstractmethod
    async def fetch_files(self, job: Workload, target: Path) -> None:
        """A folder for each point, as far as the job has come."""

    @abstractmethod
    async def stop(self, job: Workload) -> None: ...
