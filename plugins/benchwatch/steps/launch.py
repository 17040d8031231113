"""Starts the workload. A retry adopts what it started before; a run that was opened again starts afresh."""

import asyncio
import logging
from contextlib import suppress

from benchwatch.artifacts.logs import RunLogs
from benchwatch.artifacts.store import NoSuchSourceError
from benchwatch.clusters.access import Access
from benchwatch.fleet.turns import LAUNCH_LEASE
from benchwatch.launchers import launcher_for
from benchwatch.launchers.base import Launcher
from benchwatch.load import client_for
from benchwatch.model.errors import BenchwatchError, RunError, ServiceError
from benchwatch.model.measurement import Measured
from benchwatch.model.notes import Collected, EarlierTries, Eviction, Launched, Opened, Queued, Status, Sweep, now
from benchwatch.model.row import Rows
from benchwatch.model.run import Run
from benchwatch.steps.indexes import LEFT_FILES, LeftFiles
from benchwatch.steps.journal import Journal
from benchwatch.steps.load import POINTS
from benchwatch.steps.turn import hand_turn_to_workload, take_turn

log = logging.getLogger(__name__)


# A launch that outlived its lease could start on GPUs that the budget has given to another run.
_START_WITHIN_S = LAUNCH_LEASE.total_seconds() - 60


async def launch(run: Run, access: Access) -> bool:
    """False if it is not the run's turn: call it again after `wait_for_turn`."""
    journal, launcher = Journal(run), launcher_for(run, access)
    with journal.step("launch"):
        attempt, launched = _open_attempt(journal), journal.read(Launched)
        if launched and launched.attempt != attempt:
            journal.write(launched.with_(complete=False))  # A wait that is still under way must not note the end.
            await launcher.stop()
            await _discard(launched, journal, launcher)
            launched = None
        if launched and launched.complete:
            return True
        if launched is None:
            journal.write(run)
            _give_up_if_too_late(run, journal, attempt)
        if not await take_turn(run, access, attempt):
            return False
        if launched is None:
            await launcher.stop()
            journal.delete(Status)
            journal.write(launched := Launched(attempt=attempt, at=now()))
        await _start(launched, journal, launcher, access)
        await hand_turn_to_workload(run, access, attempt)
    return True


def _give_up_if_too_late(run: Run, journal: Journal, attempt: str) -> None:
    """Whoever clears a run after that time wants it all the same."""
    if not run.start_by or now() <= run.start_by:
        return
    queued = journal.read(Queued)
    if journal.read(EarlierTries) is None or (queued and queued.attempt == attempt and queued.at <= run.start_by):
        journal.write(status := Status(state="queued").too_late())
        raise RunError(status.reason)


async def _start(launched: Launched, journal: Journal, launcher: Launcher, access: Access) -> None:
    run, attempt = launcher.run, launched.attempt
    try:
        try:
            async with asyncio.timeout(_START_WITHIN_S):
                workloads = await launcher.start(attempt)
        except TimeoutError:
            raise ServiceError(f"the launch took more than {_START_WITHIN_S:g} s") from None
        if run.is_serving:  # Started now, it also pulls aiperf's image while the model loads.
            workloads += await client_for(run, access).start_probe(attempt)
        complete = launched.with_(complete=True, workloads=workloads)
        if places := launcher.lasting_files(complete):
            LEFT_FILES.add(run.store, run.run_id, LeftFiles(folder=run.folder, locations=places, since=now()))
        if journal.read(Opened) in (None, Opened(attempt=attempt)):
            journal.write(complete)
        # If this task was marked failed or cleared, the release may have come and gone while it started.
        if _open_attempt(journal) != attempt:
            raise RunError("the run was cleared while this try launched it")
    except (Exception, asyncio.CancelledError):
        with suppress(BenchwatchError):  # The release tries again, and reports.
            await launcher.stop([attempt])
            if (noted := journal.read(Launched)) and noted.attempt == attempt:
                journal.write(launched)
        raise
    for each in workloads:
        log.info("Launched %s %s%s", each.kind, each.name, f": {each.console_url}" if each.console_url else "")


def _open_attempt(journal: Journal) -> str:
    opened = journal.read(Opened)
    if opened is None:
        raise RunError("the run is not open: it was released already, or its `open` task has not run")
    return opened.attempt


async def _discard(earlier: Launched, journal: Journal, launcher: Launcher) -> None:
    """An earlier attempt's files would be measured as this one's, and a trainer would resume from its checkpoints."""
    for location in (*launcher.run.output_locations, *earlier.outputs):
        with suppress(NoSuchSourceError):  # A claim that the chart made went with the release.
            async with launcher.source(location) as source:
                await asyncio.to_thread(source.clear)
    RunLogs(journal.store).clear()
    journal.store.below(POINTS).clear()
    journal.write(_earlier_tries(journal))
    journal.forget_failures()
    journal.delete(Rows, Sweep, Collected, Measured, Status, Launched)


def _earlier_tries(journal: Journal) -> EarlierTries:
    """An evicted try's rows are replaced, so what it cost goes into the next one's."""
    status, rows = journal.read(Status), journal.read(Rows)
    if not (status and status.eviction and rows):
        return EarlierTries()
    return EarlierTries(
        evictions=[Eviction(reason=status.eviction, gpu_hours=sum(row.gpu_hours or 0 for row in rows.rows))]
    )
