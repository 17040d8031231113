"""The runs that share a working folder on this machine. Their queue is a locked file there."""

import asyncio
import fcntl
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchwatch.clusters.local.job import LocalJob
from benchwatch.fleet.base import Fleet, Leftover
from benchwatch.model.clock import moment
from benchwatch.model.errors import ServiceError
from benchwatch.model.run import DEADLINE_MARGIN_S


class LocalFleet(Fleet):
    def __init__(self, workdir: str) -> None:
        self.key = self._workdir = workdir
        self._queue = Path(workdir, "budget.json")

    async def aclose(self) -> None:
        """This fleet keeps no connection open."""

    def _text(self) -> str | None:
        with suppress(FileNotFoundError):
            return self._queue.read_text()
        return None

    async def read_queue(self) -> tuple[str | None, str | None]:
        return (text := self._text()), text

    async def write_queue(self, text: str | None, version: Any) -> bool:
        try:
            return await asyncio.to_thread(self._replace, text, version)
        except OSError as error:
            raise ServiceError(f"{self._queue} cannot be written: {error}") from None

    def _replace(self, text: str | None, old: str | None) -> bool:
        self._queue.parent.mkdir(parents=True, exist_ok=True)
        with self._queue.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._text() != old:
                return False
            if text is None:
                self._queue.unlink()
            else:
                self._queue.with_suffix(".new").write_text(text)
                self._queue.with_suffix(".new").replace(self._queue)
        return True

    async def holding(self, names: Collection[str]) -> set[str]:
        return await asyncio.to_thread(lambda: {n for n in names if LocalJob(self._workdir, n).holds_the_machine})

    async def leftovers(self) -> list[Leftover]:
        return await asyncio.to_thread(lambda: list(map(self._leftover, sorted(Path(self._workdir).glob("jobs/*/")))))

    def _leftover(self, folder: Path) -> Leftover:
        deadlines = []
        for each in LocalJob(self._workdir, folder.name).with_helpers:
            with suppress(FileNotFoundError, KeyError):
                limits = each.settings["queue_timeout"] + each.settings["timeout"] + DEADLINE_MARGIN_S
                deadlines.append((each.folder / "job.json").stat().st_mtime + limits)
        return Leftover(folder.name, [f"job {folder.name}"], moment(max(deadlines, default=None)), None)

    async def remove(self, name: str) -> None:
        job = LocalJob(self._workdir, name)
        await job.kill()
        job.remove()
