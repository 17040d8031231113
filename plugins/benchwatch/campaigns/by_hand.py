"""Takes runs through their steps in this process, one after the other, as the DAG does with tasks."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, stop_after_delay, wait_exponential
from tenacity.stop import stop_base

from benchwatch.clusters.access import Access
from benchwatch.model.errors import InputError, ServiceError, explain
from benchwatch.model.notes import Launched
from benchwatch.model.row import Row
from benchwatch.model.run import Run
from benchwatch.results import open_results
from benchwatch.steps.collect import collect
from benchwatch.steps.journal import Journal
from benchwatch.steps.judge import Judgement, judge, leaks_among
from benchwatch.steps.launch import launch
from benchwatch.steps.load import follow_load, start_load
from benchwatch.steps.open import open_run
from benchwatch.steps.parse import parse
from benchwatch.steps.record import record, rows_despite_outage
from benchwatch.steps.release import release
from benchwatch.steps.rows import unmeasured_rows
from benchwatch.steps.wait import wait

log = logging.getLogger(__name__)
_RELEASE_PATIENCE_S = 120


class _Interruption:
    """A signal ends the launch or the wait, and never the clean-up that follows."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self._work: asyncio.Task[None] | None = None
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, self._interrupt, number)

    def _interrupt(self, number: signal.Signals) -> None:
        log.warning("%s: releasing the run first. This can take a moment.", number.name)
        if self.reason is None:
            self.reason = f"benchwatch run was interrupted by {number.name}"
            if self._work:
                self._work.cancel(self.reason)

    async def watch_over(self, run: Run, access: Access) -> None:
        self._work = asyncio.create_task(_launch_and_measure(run, access))
        await asyncio.wait([self._work])
        if self._work.cancelled():
            Journal(run).note_failure("wait", self.reason or "it was stopped")
        else:
            self._work.result()


async def _launch_and_measure(run: Run, access: Access) -> None:
    open_run(run)
    await launch(run, access)
    with Journal(run).step("wait"):
        status = await wait(run, access)
    if run.is_serving and status.state == "succeeded":
        with Journal(run).step("load"):
            await _retrying(stop_after_attempt(3))(_load, run, access)


async def _load(run: Run, access: Access) -> None:
    if await start_load(run, access):
        await follow_load(run, access)


def _retrying(stop: stop_base) -> AsyncRetrying:
    return AsyncRetrying(
        retry=retry_if_exception_type(ServiceError), wait=wait_exponential(max=15), stop=stop, reraise=True
    )


async def _release_patiently(run: Run, access: Access) -> None:
    with suppress(ServiceError):
        if Journal(run).read(Launched) is None:
            return  # The cluster was never reached.
    await _retrying(stop_after_delay(_RELEASE_PATIENCE_S))(release, run, access)


async def _benchmark(run: Run, access: Access, interruption: _Interruption) -> None:
    steps: list[Callable[[], Awaitable[object]]] = [
        lambda: interruption.watch_over(run, access),
        lambda: collect(run, access),
        lambda: _release_patiently(run, access),
        lambda: asyncio.to_thread(parse, run),
        lambda: asyncio.to_thread(record, run),
    ]
    for step in steps:
        try:
            await step()
        except Exception as error:  # The step has noted why, for the row.
            log.debug("A step of %s failed: %s", run.name, explain(error))


def check_stores(run: Run) -> None:
    """Before any GPU is asked for."""
    try:
        open_results(run.results).check()
        Journal(run).write(run)
    except ServiceError as error:
        raise InputError(str(error)) from None


async def run_by_hand(runs: Sequence[tuple[Run, Access]]) -> Judgement:
    interruption = _Interruption()
    not_run: list[Row] = []
    for run, access in runs:
        if interruption.reason:
            not_run += unmeasured_rows(run, "not_run", interruption.reason)
            continue
        log.info("Running %s%s", run.recipe.name, f" on {run.recipe.image}" if run.recipe.image else "")
        await _benchmark(run, access, interruption)
    planned = [run for run, _ in runs]
    try:
        open_results(planned[0].results).write(not_run)
        return judge(planned)
    except ServiceError as error:
        skipped = {row.run_id for row in not_run}
        rows = [row for run in planned if run.run_id not in skipped for row in rows_despite_outage(run)] + not_run
        lost = f"{error}\nThe rows are not stored or judged; they are kept as notes/rows.json in each run's folder."
        return Judgement(rows, [*leaks_among(planned, rows), lost])
