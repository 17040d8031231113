"""Tells whether a process that was recorded earlier is still running."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from benchwatch.model.clock import now
from benchwatch.model.names import digest
from benchwatch.model.run_state import Heartbeat


def _machine() -> str:
    """Return an id for this boot of this machine or container. Process ids are comparable only within one."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text(), str(Path("/proc/self/ns/pid").readlink())]
    return digest(parts)


def _started(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()  # Setting the clock moves both, but not their difference.


def this_command() -> Heartbeat:
    return Heartbeat(machine=_machine(), pid=os.getpid(), started=_started(psutil.Process()), seen_at=now())


def is_alive(command: Heartbeat) -> bool | None:
    """Return whether a command is still running, or None if it ran on another machine or cannot be inspected."""
    if command.machine != _machine():
        return None
    try:
        process = psutil.Process(command.pid)
        return abs(_started(process) - command.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None
