"""A supervised process and its folder, through which any process on this host can observe or stop it."""

import asyncio
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchwatch.clusters.local import supervisor
from benchwatch.model.clock import scaled
from benchwatch.model.errors import ServiceError

GRACE_S = 5
"""How long a workload has to end after SIGTERM, before it gets SIGKILL."""
_LABEL = "BENCHWATCH_JOB"


class LocalJob:
    def __init__(self, workdir: str, name: str, role: str = "") -> None:
        self._workdir, self._name, self._role = Path(workdir), name, role
        self._run_folder = self._workdir / "jobs" / name
        self.folder = self._run_folder / role
        self.output, self.state_file = self.folder / "output.log", self.folder / "state.json"

    def helper(self, role: str) -> "LocalJob":
        """Return a second job of the same run, which is killed and removed along with this one."""
        return LocalJob(str(self._workdir), self._name, role)

    def _read(self, name: str) -> dict[str, Any]:
        with suppress(FileNotFoundError):
            return dict(json.loads((self.folder / name).read_text()))
        return {}

    @property
    def settings(self) -> dict[str, Any]:
        return self._read("job.json")

    @property
    def state(self) -> dict[str, Any]:
        return self._read("state.json")

    def read_output(self, position: int, most: int) -> bytes:
        """Return up to `most` bytes of the job's output from that position on."""
        with suppress(FileNotFoundError), self.output.open("rb") as output:
            output.seek(position)
            return output.read(most)
        return b""

    @property
    def is_alive(self) -> bool:
        try:
            with (self.folder / "alive").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def start(self, attempt: str, settings: dict[str, Any], *, takes_turn: bool) -> None:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Jobs that lock the same file run one at a time.
        lock_file = (self._workdir if takes_turn else self.folder) / "turn"
        job = {**settings, "attempt": attempt, "turn": str(lock_file), "grace_s": scaled(GRACE_S)}
        (self.folder / "job.json").write_text(json.dumps(job))
        # Airflow's variables hold its database password and every connection.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        with (self.folder / "alive").open("w") as lock, self.output.open("ab") as output:
            fcntl.flock(lock, fcntl.LOCK_EX)
            subprocess.run(
                [sys.executable, "-I", supervisor.__file__, str(self.folder)],
                env={"PYTHONUNBUFFERED": "1", **inherited, _LABEL: f"{self._run_folder}:{attempt}:{self._role}:"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                check=True,
            )

    @property
    def with_helpers(self) -> list["LocalJob"]:
        return [self, *(self.helper(role.name) for role in self._run_folder.glob("*/"))]

    @property
    def attempts(self) -> set[str]:
        return {attempt for job in self.with_helpers if (attempt := job.settings.get("attempt"))}

    @property
    def holds_the_machine(self) -> bool:
        return self.is_alive or bool(self._processes(""))

    def _processes(self, attempt: str) -> list[psutil.Process]:
        """Find the job's processes by a label in their environment, since a stored process id may have been reused."""
        wanted = "".join(f"{part}:" for part in (self._run_folder, attempt, self._role) if part)
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.environ().get(_LABEL, "").startswith(wanted):
                    found.append(process)
        return found

    async def kill(self, attempt: str = "") -> None:
        """Kill the processes of an attempt, or of all, even those that left their group or lost their supervisor."""
        began, asked = time.monotonic(), set()
        while processes := await asyncio.to_thread(self._processes, attempt):
            waited = time.monotonic() - began
            if waited > 60:
                raise ServiceError(f"The processes {[each.pid for each in processes]} survive SIGKILL")
            for process in processes:
                with suppress(psutil.Error):
                    if waited > scaled(GRACE_S) + 2:
                        process.kill()
                    elif process not in asked:
                        asked.add(process)
                        process.send_signal(signal.SIGTERM)
            await asyncio.sleep(0.05)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)
