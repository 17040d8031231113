"""Runs one local workload, and outlives whoever launched it: `python -I supervisor.py FOLDER`.

It reads FOLDER/job.json, waits until the machine is free, enforces the deadline, and keeps FOLDER/state.json current.
It inherits the lock that shows it to be alive. It uses the standard library alone, to start quickly.
"""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any


class _Interrupted(Exception):  # noqa: N818
    pass


def _interrupt(number: int, _: FrameType | None) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.setitimer(signal.ITIMER_REAL, 0)
    raise _Interrupted("deadline" if number == signal.SIGALRM else "stop")


def _end(child: "subprocess.Popen[bytes]", grace_s: float) -> None:
    """End the workload's process group. Even after a success, a background process of it could hold the GPU."""
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(grace_s)
        os.killpg(child.pid, signal.SIGKILL)


def supervise(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    state: dict[str, Any] = {}

    def report(**changes: Any) -> None:
        state.update(changes)
        (folder / "state.new").write_text(json.dumps(state))
        (folder / "state.new").replace(folder / "state.json")

    signal.signal(signal.SIGTERM, _interrupt)
    signal.signal(signal.SIGALRM, _interrupt)
    child = None
    with Path(job["turn"]).open("a") as machine_lock:
        try:
            signal.setitimer(signal.ITIMER_REAL, job["queue_timeout"])
            fcntl.flock(machine_lock, fcntl.LOCK_EX)
            signal.setitimer(signal.ITIMER_REAL, job["timeout"])
            report(started=time.time())
            environment = {**os.environ, **job["env"]}
            child = subprocess.Popen(job["command"], cwd=job["folder"], env=environment, process_group=0)
            outcome: dict[str, Any] = {"exit_status": child.wait()}
            signal.setitimer(signal.ITIMER_REAL, 0)
        except _Interrupted as why:
            outcome = {"interrupted": str(why)}
        except (OSError, ValueError) as error:
            outcome = {"error": str(error)}
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if child:
            _end(child, job["grace_s"])
        report(ended=time.time(), **outcome)


if __name__ == "__main__" and os.fork() == 0:  # The parent exits, so that the launcher has no child to reap.
    supervise(Path(sys.argv[1]))
