"""Tells whether a process that was noted earlier still lives."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from benchwatch.model.clock import now
from benchwatch.model.names import digest
from benchwatch.model.run_state import Command


def _machine() -> str:
    """Process ids mean the same only within one boot and one container."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text(), str(Path("/proc/self/ns/pid").readlink())]
    return digest(parts)


def _started(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()  # Setting the clock moves both.


def this_command() -> Command:
    return Command(machine=_machine(), pid=os.getpid(), started=_started(psutil.Process()), seen_at=now())


def is_alive(command: Command) -> bool | None:
    """None if it ran elsewhere."""
    if command.machine != _machine():
        return None
    try:
        process = psutil.Process(command.pid)
        return abs(_started(process) - command.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None
