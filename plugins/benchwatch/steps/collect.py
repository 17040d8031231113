"""Brings the workload's logs and files into the run's folder, before the release removes them."""

import asyncio
import logging
import tempfile
from pathlib import Path

from benchwatch.artifacts import open_store
from benchwatch.artifacts.transfer import copy_files
from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.load import client_for
from benchwatch.model.notes import Collected, CopiedFile, Launched, Status, Sweep
from benchwatch.model.run import Run
from benchwatch.model.secrets import Scrubber
from benchwatch.steps.journal import Journal
from benchwatch.steps.load import POINTS
from benchwatch.steps.profiles import with_profile
from benchwatch.steps.wait import free_the_gpus

log = logging.getLogger(__name__)


async def collect(run: Run, access: Access) -> Collected:
    journal = Journal(run)
    with journal.step("collect"):
        run = journal.description()
        launcher = launcher_for(run, access)
        launched, status = journal.read(Launched), journal.read(Status)
        if launched is None or not launched.complete:
            return Collected()
        try:
            if status and status.is_over and not run.is_serving:
                await launcher.fetch(launched)
            else:  # It may still be running, and GPUs must not wait for a copy.
                await free_the_gpus(launcher, launched)
        finally:
            launcher.logs.join_parts()
        scrubber, target = await launcher.scrubber(), open_store(run.workload_folder)
        files: dict[str, CopiedFile] = {}
        for location in dict.fromkeys([*run.output_locations, *launched.outputs]):
            async with launcher.source(location) as source:
                copied = await asyncio.to_thread(copy_files, source, target, scrubber)
                is_scratch = location == run.artifacts != run.workload_folder
                if is_scratch and not any(file.left_because for file in copied):
                    await asyncio.to_thread(source.clear)
            files |= {file.path: file for file in copied}
        files |= {f"{POINTS}/{file.path}": file for file in await collect_points(run, access, scrubber)}
        collected = await asyncio.to_thread(with_profile, Collected(files=list(files.values())), run)
        journal.write(collected)
    left = sum(bool(file.left_because) for file in collected.files)
    log.info(
        "Files collected: %d; left in place: %d; profile: %s", len(files) - left, left, collected.profile or "none"
    )
    return collected


async def collect_points(run: Run, access: Access, scrubber: Scrubber) -> list[CopiedFile]:
    """The load generator's bulk. Each point's summary was saved when it ended."""
    journal = Journal(run)
    sweep = journal.read(Sweep) if run.is_serving else None
    if sweep is None or not sweep.has_files:
        return []
    client = client_for(run, access)
    with tempfile.TemporaryDirectory(prefix="benchwatch-") as scratch:
        await client.fetch_files(sweep.job, Path(scratch))
        files = await asyncio.to_thread(copy_files, open_store(scratch), journal.store.below(POINTS), scrubber)
    journal.write(sweep.with_(has_files=False))
    return files
