"""The interface to the probe and the load generator. Releasing a run removes both along with the server."""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from typing import Any

from benchwatch.load.instructions import PROBE, load_of, probe_instructions, sweep_instructions
from benchwatch.load.runner import API_KEY
from benchwatch.model.errors import InputError, RunError
from benchwatch.model.run import Run
from benchwatch.model.run_state import Status, Workload
from benchwatch.model.serving import Point


class ServerEndedError(RunError):
    """The server's workload ended while it was under load."""

    def __init__(self, status: Status) -> None:
        super().__init__(status.reason)
        self.status = status


class Client(ABC):
    """Runs the probe and the load generator on one kind of cluster."""

    def __init__(self, run: Run) -> None:
        self.run, self.command = run, run.cluster.generator(load_of(run.recipe).generator).command

    @abstractmethod
    def check(self) -> None:
        """Raise an `InputError` if this load could not be started. The check does not contact the cluster."""

    def key_from_the_environment(self) -> dict[str, str]:
        """Return the environment that passes the API key to `runner.py`, if the recipe sets `api_key.env`."""
        if not (variable := self.run.recipe.api_key and self.run.recipe.api_key.env):
            return {}
        if not os.environ.get(variable):
            raise InputError(f"api_key: the variable {variable} is not set")
        return {API_KEY: os.environ[variable]}

    def instructions(self, points: Sequence[Point], sweep: int) -> dict[str, Any]:
        """Return the instructions that make `runner.py` measure `points`. `sweep` counts the earlier, lost sweeps."""
        return sweep_instructions(self.run.recipe, self.command, points, sweep)

    async def start_probe(self, attempt: str) -> list[Workload]:
        return [await self.start(PROBE, attempt, probe_instructions(self.run.recipe))]

    @abstractmethod
    async def start(self, role: str, attempt: str, instructions: dict[str, Any]) -> Workload:
        """Start `runner.py` with these instructions, or adopt the one that an earlier try started in this role."""

    @abstractmethod
    def output(self, job: Workload) -> AsyncGenerator[bytes]:
        """Yield the job's output lines from the beginning until it ends. Lines may be repeated.

        Raise if the job can never start or finish.
        """

    @abstractmethod
    async def fetch_files(self, job: Workload, target: Path) -> None:
        """Copy the job's files into `target`, with one folder for each point that it has reached."""

    @abstractmethod
    async def stop(self, job: Workload) -> None: ...
