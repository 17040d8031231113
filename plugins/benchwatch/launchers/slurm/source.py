"""Collects files from a folder on a Slurm cluster."""

import asyncio
import shutil
import threading
from pathlib import Path

from benchwatch.artifacts.store import Entry
from benchwatch.artifacts.transfer import with_reasons_to_leave
from benchwatch.clusters.slurm import files
from benchwatch.clusters.slurm.login import Login


class ClusterFolder:
    """The methods block, so they are called from threads. The first download fetches all that is worth copying."""

    def __init__(self, login: Login, folder: str, scratch: Path) -> None:
        self._login, self._folder, self._scratch = login, folder, scratch
        self.url = f"{login.ssh}:{folder}" if login.ssh else folder
        self._wanted: list[str] = []
        self._fetching = threading.Lock()

    def entries(self) -> list[Entry]:
        found = [Entry(*each) for each in asyncio.run(files.sizes(self._login, self._folder)).items()]
        self._wanted = [entry.path for entry, why_not in with_reasons_to_leave(found) if not why_not]
        return found

    def download(self, path: str, target: Path) -> None:
        with self._fetching:
            if not (self._scratch / path).exists():
                asyncio.run(files.download(self._login, self._folder, [*{*self._wanted, path}], self._scratch))
                self._wanted = []
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self._scratch / path, target)

    def clear(self) -> None:
        asyncio.run(files.remove(self._login, self._folder))
