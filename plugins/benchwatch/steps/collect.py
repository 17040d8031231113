"""Brings the workload's logs and files into the run's folder, before the release removes them."""

import asyncio
import logging

from benchwatch.artifacts import open_store
from benchwatch.artifacts.transfer import copy_files
from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.model.files import XPLANE_SUFFIX
from benchwatch.model.notes import Collected, CopiedFile, Launched, Status
from benchwatch.model.run import Run
from benchwatch.steps.abandon import halt
from benchwatch.steps.journal import Journal

log = logging.getLogger(__name__)


async def collect(run: Run, access: Access) -> Collected:
    journal, launcher = Journal(run), launcher_for(run, access)
    with journal.step("collect"):
        launched, status = journal.read(Launched), journal.read(Status)
        if launched is None or not launched.complete:
            return Collected()
        try:
            if status and status.is_over:
                await launcher.fetch(launched)
            else:  # The wait was killed, and GPUs must not wait for a copy.
                await halt(run, access, launched)
        finally:
            launcher.logs.join_parts()
        scrubber, target = await launcher.scrubber(), open_store(run.workload_folder)
        files: dict[str, CopiedFile] = {}
        for location in journal.description().output_locations:
            async with launcher.source(location) as source:
                copied = await asyncio.to_thread(copy_files, source, target, scrubber)
            files |= {file.path: file for file in copied}
            is_scratch = location == run.artifacts != run.workload_folder
            if is_scratch and not any(file.left_because for file in copied):
                source.clear()
        profile = next((file.url for path, file in sorted(files.items()) if path.endswith(XPLANE_SUFFIX)), None)
        collected = Collected(files=list(files.values()), profile=profile)
        journal.write(collected)
    left = sum(bool(file.left_because) for file in collected.files)
    log.info("Files collected: %d; left in place: %d; profile: %s", len(files) - left, left, profile or "none")
    return collected
