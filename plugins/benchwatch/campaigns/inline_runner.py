"""Takes runs through their steps in this process, one after the other, as the DAG does with tasks."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import TypeVar

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, stop_after_delay, wait_exponential
from tenacity.stop import stop_base

from benchwatch.campaigns.planning import Plan
from benchwatch.campaigns.reruns import plan_reruns
from benchwatch.clusters.access import Access, access_outside_airflow
from benchwatch.model.errors import InputError, RunError, ServiceError, explain
from benchwatch.model.fields import Record
from benchwatch.model.images import short_image
from benchwatch.model.run import Run, UnlaunchedRuns
from benchwatch.model.run_state import Launched, Queued, Status
from benchwatch.recipes.recipe_template import RecipeTemplate
from benchwatch.results import open_results
from benchwatch.runs.admission import wait_for_turn
from benchwatch.runs.heartbeat import heartbeat
from benchwatch.runs.outcome import rows_despite_outage
from benchwatch.runs.rows import unmeasured_rows
from benchwatch.runs.run_state import RunState
from benchwatch.steps.collect import collect
from benchwatch.steps.judge import Judgement, judge, leaks_among
from benchwatch.steps.launch import launch
from benchwatch.steps.load import follow_load, start_load
from benchwatch.steps.open import open_run
from benchwatch.steps.parse import parse
from benchwatch.steps.record import KEPT, record
from benchwatch.steps.release import release
from benchwatch.steps.wait import wait

log = logging.getLogger(__name__)
Outcome = TypeVar("Outcome", bound=Record)
_RELEASE_PATIENCE_S = 120
_THREE_TRIES = stop_after_attempt(3)


class _Interruption:
    """A signal ends the launch or the wait, and never the clean-up that follows."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self._work: asyncio.Task[None] | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """After one, more are ignored. The loop's own handlers would end with it, before the last rows are written."""
        loop = asyncio.get_running_loop()
        before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
        for number, handler in before.items():
            if number != signal.SIGHUP or handler != signal.SIG_IGN:  # as under nohup
                signal.signal(number, lambda got, _: loop.call_soon_threadsafe(self._interrupt, signal.Signals(got)))
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_IGN if self.reason else handler)

    def _interrupt(self, number: signal.Signals) -> None:
        log.warning("%s: releasing the run first. This can take a moment.", number.name)
        if self.reason is None:
            self.reason = f"benchwatch was interrupted by {number.name}"
            if self._work:
                self._work.cancel(self.reason)

    async def watch_over(self, run: Run, access: Access) -> None:
        self._work = asyncio.create_task(_launch_and_measure(run, access))
        if self.reason:
            self._work.cancel(self.reason)
        await asyncio.wait([self._work])
        if self._work.cancelled():
            RunState(run).note_failure("wait", self.reason or "it was stopped")
        else:
            self._work.result()


async def _launch_and_measure(run: Run, access: Access) -> None:
    open_run(run)
    while not await _retrying()(launch, run, access):
        with RunState(run).step("launch"):
            await wait_for_turn(run, access)
    with RunState(run).step("wait"):
        status: Status = await _retrying()(wait, run, access)
    if run.has_server and status.state == "succeeded":
        with RunState(run).step("load"):
            await _retrying()(_load, run, access)


async def _load(run: Run, access: Access) -> None:
    if await start_load(run, access):
        await follow_load(run, access)


def _retrying(stop: stop_base = _THREE_TRIES) -> AsyncRetrying:
    return AsyncRetrying(
        retry=retry_if_exception_type(ServiceError), wait=wait_exponential(max=15), stop=stop, reraise=True
    )


async def _release_patiently(run: Run, access: Access) -> None:
    with suppress(ServiceError):
        if not (RunState(run).read(Launched) or RunState(run).read(Queued)):
            return  # The cluster was never reached.
    await _retrying(stop_after_delay(_RELEASE_PATIENCE_S))(release, run, access)


async def _benchmark(run: Run, access: Access, interruption: _Interruption) -> None:
    steps: list[Callable[[], Awaitable[object]]] = [
        lambda: interruption.watch_over(run, access),
        lambda: _retrying()(collect, run, access),
        lambda: _release_patiently(run, access),
        lambda: asyncio.to_thread(parse, run),
        lambda: asyncio.to_thread(record, run),
    ]
    async with heartbeat(run):
        for step in steps:
            try:
                await step()
            except Exception as error:  # The step has noted why, for the row.
                log.debug("A step of %s failed: %s", run.name, explain(error))


def _eviction_of(run: Run) -> str | None:
    return next((row.reason for row in rows_despite_outage(run) if row.evicted), None)


def _check_stores(run: Run) -> None:
    try:
        open_results(run.results).check()
        RunState(run).write(run)
    except ServiceError as error:
        raise InputError(str(error)) from None


class Session:
    """The runs of one command, which may come in rounds. After a signal, it starts no more."""

    def __init__(self, refusals: Sequence[UnlaunchedRuns] = ()) -> None:
        self.runs: list[Run] = []
        self.interruption: str | None = None
        self._refusals = list(refusals)

    def run(self, runs: Sequence[Run]) -> None:
        """A cluster or store that cannot be used is found before any GPU is asked for."""
        accesses = [access_outside_airflow(run.recipe.cluster, run.cluster) for run in runs]
        if runs and not self.runs:
            _check_stores(runs[0])
        if not self.interruption:
            asyncio.run(self._in_turn(runs, accesses))

    async def _in_turn(self, runs: Sequence[Run], accesses: Sequence[Access]) -> None:
        interruption = _Interruption()
        with interruption.listening():
            for run, access in zip(runs, accesses, strict=True):
                if interruption.reason:
                    rows = unmeasured_rows(run, "not_run", interruption.reason)
                    self._refusals.append(UnlaunchedRuns(rows=rows, results=run.results, artifacts=run.store))
                    continue
                image = f" on {short_image(run.recipe.image)}" if run.recipe.image else ""
                log.info("Running %s%s%s", run.recipe.name, image, " again" if run.request.rerun_of else "")
                self.runs.append(run)
                await _benchmark(run, access, interruption)
                if not interruption.reason and (eviction := _eviction_of(run)):
                    log.info("Trying %s once more: %s", run.recipe.name, eviction)
                    await _benchmark(run, access, interruption)
        self.interruption = interruption.reason

    def judge(self) -> Judgement:
        try:
            judgement = judge(self.runs, self._refusals)
        except ServiceError as error:
            rows = [row for run in self.runs for row in rows_despite_outage(run)]
            rows += [row for refusal in self._refusals for row in refusal.rows]
            lost = f"{error}\n{KEPT}"
            judgement = Judgement(rows, [*leaks_among(self.runs, rows), lost], is_stored=False)
        judgement.troubles += [self.interruption] if self.interruption else []
        return judgement


def run_with_reruns(plan: Plan, templates: Sequence[RecipeTemplate]) -> Session:
    session = Session([plan.refusal])
    session.run(plan.runs)
    with suppress(ServiceError):  # Judging reports a store that is down.
        session.run([] if session.interruption else plan_reruns(plan.runs, templates, plan.site, evicted=False))
    return session


def in_rounds(campaign: str, next_step: Callable[[int], list[Run] | Outcome]) -> Outcome:
    """`next_step` is given the round's number."""
    session, rounds = Session(), count()
    while isinstance(step := next_step(next(rounds)), list):
        session.run(step)
        if troubles := session.judge().troubles:
            raise RunError("\n".join([*troubles, f"The {campaign} has stopped. Run it again to go on from its rows."]))
    return step
