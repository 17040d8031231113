"""What a job's script has noted about itself, in `state/` of its log folder. It outlasts Slurm's memory."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Self

FRAMES = "state/frames"
NOTES = ("started", "ready", "ended", "failed_ranks")
# For each folder in "$@": its notes' first lines and the size of its frames, on one line.
READ_PROGRESS = rf"""
    for folder; do
      for note in {" ".join(NOTES)}; do
        line=; read -r line 2>/dev/null <"$folder/state/$note" || line=; printf '%s\t' "$line"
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
        """A note that is being written counts as missing."""
        *written, size = line.split("\t")
        notes: Mapping[str, str] = dict(zip(NOTES, written, strict=False))
        progress = cls(failed_rank=notes.get("failed_ranks") or None, frames_size=int(size))
        with suppress(ValueError):
            at, *nodes = notes["started"].split()
            progress = progress._replace(started_at=float(at), nodes=tuple(nodes))
        with suppress(ValueError):
            progress = progress._replace(ready_at=float(notes["ready"]))
        with suppress(ValueError):
            at, status, log, reason = notes["ended"].split(maxsplit=3)
            progress = progress._replace(ending=Ending(float(at), int(status), log, reason))
        return progress
