"""Reads the progress that a job's script records in `state/` of its log folder, which lasts after Slurm forgets it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Self

FRAMES = "state/frames"
STATE_FILES = ("started", "ready", "ended", "failed_ranks")
# This prints a line for each folder in "$@", with the first line of each state file and the size of its frames.
READ_PROGRESS = rf"""
    for folder; do
      for file in {" ".join(STATE_FILES)}; do
        line=; read -r line 2>/dev/null <"$folder/state/$file" || line=; printf '%s\t' "$line"
      done
      wc -c 2>/dev/null <"$folder/{FRAMES}" || echo 0
    done"""


class Ending(NamedTuple):
    at: float
    status: int
    log: str
    reason: str


class Progress(NamedTuple):
    started_at: float | None = None
    nodes: tuple[str, ...] = ()
    ready_at: float | None = None
    ending: Ending | None = None
    failed_rank: str | None = None
    frames_size: int = 0

    @classmethod
    def read(cls, line: str) -> Self:
        """Parse a line of READ_PROGRESS's output. A state file that is half written counts as missing."""
        *written, size = line.split("\t")
        state: Mapping[str, str] = dict(zip(STATE_FILES, written, strict=False))
        progress = cls(failed_rank=state.get("failed_ranks") or None, frames_size=int(size))
        with suppress(ValueError):
            at, *nodes = state["started"].split()
            progress = progress._replace(started_at=float(at), nodes=tuple(nodes))
        with suppress(ValueError):
            progress = progress._replace(ready_at=float(state["ready"]))
        with suppress(ValueError):
            at, status, log, reason = state["ended"].split(maxsplit=3)
            progress = progress._replace(ending=Ending(float(at), int(status), log, reason))
        return progress
