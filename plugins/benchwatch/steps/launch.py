"""Starts the workload. A retry adopts what it started before; a run that was opened again starts afresh."""

import asyncio
import logging
from contextlib import suppress

from benchwatch.artifacts.logs import RunLogs
from benchwatch.artifacts.store import NoSuchSourceError
from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.launchers.base import Launcher
from benchwatch.load import client_for
from benchwatch.load.orders import PROBE, probe_orders
from benchwatch.model.errors import BenchwatchError, RunError
from benchwatch.model.measurement import Measured
from benchwatch.model.notes import Collected, Launched, Opened, Status, Sweep, now
from benchwatch.model.run import Run
from benchwatch.steps.journal import Journal
from benchwatch.steps.load import POINTS

log = logging.getLogger(__name__)


async def launch(run: Run, access: Access) -> None:
    journal, launcher = Journal(run), launcher_for(run, access)
    with journal.step("launch"):
        attempt, launched = _open_attempt(journal), journal.read(Launched)
        if launched is None and run.start_by and now() > run.start_by:
            journal.write(status := Status(state="queued").too_late())
            raise RunError(status.reason)
        if launched is None or launched.attempt != attempt:
            await launcher.stop()
            if launched:
                await _discard_files(run, journal, launcher)
            journal.delete(Status)
            launched = Launched(attempt=attempt, at=now())
            journal.write(run)
            journal.write(launched)
        elif launched.complete:
            return
        try:
            workloads = await launcher.start(attempt)
            if run.is_serving:  # Started now, it also pulls aiperf's image while the model loads.
                workloads.append(await client_for(run, access).start(PROBE, attempt, probe_orders(run.recipe)))
            journal.write(launched.with_(complete=True, workloads=workloads))
            # If this task was marked failed, the release may have come and gone while it started.
            _open_attempt(journal)
        except (Exception, asyncio.CancelledError):
            with suppress(BenchwatchError):  # The release tries again, and reports.
                await launcher.stop()
                journal.write(launched)
            raise
        log.info("Launched %s", ", ".join(f"{each.kind} {each.name}" for each in workloads))


def _open_attempt(journal: Journal) -> str:
    opened = journal.read(Opened)
    if opened is None:
        raise RunError("the run is not open: it was released already, or its `open` task has not run")
    return opened.attempt


async def _discard_files(run: Run, journal: Journal, launcher: Launcher) -> None:
    """An earlier attempt's would be measured as this one's, and a trainer would resume from its checkpoints."""
    for location in run.output_locations:
        with suppress(NoSuchSourceError):  # A claim that the chart made went with the release.
            async with launcher.source(location) as source:
                await asyncio.to_thread(source.clear)
    RunLogs(journal.store).clear()
    journal.store.below(POINTS).clear()
    journal.delete(Sweep, Collected, Measured)
    journal.forget_failures()
