"""Brings a chain's log folders into the run's folder."""

import asyncio
import re
import tempfile
from collections.abc import Collection
from pathlib import Path

from benchwatch.artifacts import open_store
from benchwatch.artifacts.logs import RunLogs
from benchwatch.artifacts.store import Store, in_parallel
from benchwatch.artifacts.transfer import MAX_FILE_BYTES, copy_files
from benchwatch.clusters.slurm import files
from benchwatch.clusters.slurm.login import Login
from benchwatch.clusters.slurm.queue import Look
from benchwatch.model.names import natural_order
from benchwatch.model.secrets import Scrubber

RECORDS = "slurm"


def _worth_saving(names: Collection[str], failed_rank: str | None) -> list[str]:
    """Return the names to save. Of a command's ranks, only the first, the last and the first to fail are saved."""
    ranks = sorted((name for name in names if re.fullmatch(r"rank_\d+\.out", name)), key=natural_order)
    left_out = set(ranks[1:-1]) - {f"rank_{failed_rank}.out"}
    return [name for name in names if name not in left_out]


async def save_logs(login: Login, look: Look, folder: Store, scrubber: Scrubber, *, decides: bool) -> None:
    """Save one job's log folder. Only the logs of the job that decided the chain become the run's, and are measured."""
    sizes = await files.sizes(login, look.member.log_folder, depth=1)
    names = _worth_saving(
        [name for name, size in sizes.items() if 0 < size < MAX_FILE_BYTES], look.progress.failed_rank
    )
    with tempfile.TemporaryDirectory(prefix="benchwatch-") as scratch:
        await files.download(login, look.member.log_folder, names, Path(scratch))

        def save(name: str) -> None:
            RunLogs(folder).save(name, Path(scratch, name), scrubber)
            Path(scratch, name).unlink()

        await asyncio.to_thread(
            in_parallel, save, [each for each in names if decides and each.endswith((".out", ".err"))]
        )
        await asyncio.to_thread(copy_files, open_store(scratch), folder.below(f"{RECORDS}/{look.member.id}"), scrubber)
