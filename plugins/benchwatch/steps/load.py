"""Sweeps a ready server. Each point is saved as it ends, so a retry measures only what is missing."""

import asyncio
import datetime as dt
import json
import logging
from contextlib import aclosing
from typing import Any

from benchwatch.clusters.access import Access
from benchwatch.launchers import launcher_for
from benchwatch.launchers.base import Launcher, out_of_time
from benchwatch.load import client_for
from benchwatch.load.base import Client, ServerEndedError
from benchwatch.load.orders import load_of
from benchwatch.load.runner import decode_frame
from benchwatch.metrics.serving.aiperf import describe_error
from benchwatch.model.clock import moment, now
from benchwatch.model.errors import RunError, ServiceError
from benchwatch.model.run import DEADLINE_MARGIN_S, Run
from benchwatch.model.run_state import DIED_UNDER_LOAD, Launched, Opened, PointResult, Status, Sweep
from benchwatch.model.secrets import Scrubber
from benchwatch.model.serving import Load
from benchwatch.runs.points import POINTS, RESULT, TIMINGS, missing_points, summary_name
from benchwatch.runs.replica_timeline import Sampler
from benchwatch.runs.run_state import RunState
from benchwatch.steps.wait import free_the_gpus, with_last_words

log = logging.getLogger(__name__)


async def start_load(run: Run, access: Access) -> bool:
    """Returns whether there is a sweep to follow: not for training, nor once every point has its result."""
    if not run.has_server:
        return False
    run_state = RunState(run)
    run, (launched, _) = run_state.description(), _ready_server(run_state)
    if not (missing := missing_points(run)):
        return False
    if run_state.read(Opened) is None:
        raise RunError("there is nothing to put under load: the server has been released")
    client, sweep = client_for(run, access), run_state.read(Sweep)
    if sweep is None or sweep.is_lost:
        number = sweep.number + 1 if sweep else 0
        if sweep:
            await client.stop(sweep.job)
        if sweep and load_of(run.recipe).phases:
            raise RunError("the load generator was lost, and the later phases would meet a server that has rested")
        if run.recipe.scaling:
            await Sampler(run, run.recipe.scaling, access, run_state).begin()
        orders = client.orders(missing, number)
        run_state.write(Sweep(number=number, job=await client.start(f"load{number}", launched.attempt, orders)))
    return True


def _ready_server(run_state: RunState) -> tuple[Launched, Status]:
    launched, ready = run_state.read(Launched), run_state.read(Status)
    run_state.check_not_overtaken()
    if launched is None or ready is None or ready.state != "succeeded":
        raise RunError("there is nothing to put under load: the server never became ready")
    return launched, ready


async def follow_load(run: Run, access: Access, only_for: Launched | None = None) -> None:
    """Until the sweep has ended, the server has crashed or the run's time is up; then frees the server's GPUs."""
    run_state = RunState(run, only_for)
    run = await asyncio.to_thread(run_state.description)
    launched, ready = await asyncio.to_thread(_ready_server, run_state)
    launcher, is_whole = launcher_for(run, access), asyncio.Event()
    tasks = [
        asyncio.create_task(_save_points(run, run_state, client_for(run, access), launcher, is_whole)),
        asyncio.create_task(_watch_server(launcher, launched, ready, is_whole)),
    ]
    if run.recipe.scaling:
        tasks.append(asyncio.create_task(Sampler(run, run.recipe.scaling, access, run_state).follow()))
    deadline = (ready.started_at or launched.at) + dt.timedelta(seconds=run.recipe.timeout)
    try:
        # A wait that resumes late may find the sweep finished, so it always gets a moment to look.
        patience = max(5, (deadline - now()).total_seconds()) + DEADLINE_MARGIN_S * ready.keeps_its_own_time
        done, _ = await asyncio.wait(tasks, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    try:
        failure = next(task for task in tasks if task in done).result() if done else ready.failed(out_of_time(run))
    except ServerEndedError as ended:
        failure, ready = ended.status, ready.with_(died_at=ended.status.ended_at)
    except RunError:
        await free_the_gpus(launcher, launched)
        raise
    await free_the_gpus(launcher, launched)
    if failure:
        await asyncio.to_thread(run_state.write, ready.with_(eviction=failure.eviction))
        raise RunError((await with_last_words(failure, launcher)).reason)


def _has_lost_a_container(ready: Status, running: list[str], *, may_shrink: bool) -> bool:
    """An id is a pod's, a slash, and its restarts. An autoscaler removes whole pods."""
    pods = {each.partition("/")[0] for each in running}
    lost = set(ready.server_containers or []) - set(running)
    return any(not may_shrink or each.partition("/")[0] in pods for each in lost)


async def _watch_server(launcher: Launcher, launched: Launched, ready: Status, is_whole: asyncio.Event) -> Status:
    """A server that has lost a worker still answers, with a figure that is not its image's."""
    async with aclosing(launcher.observe(launched, save_logs=True)) as statuses:
        while True:
            status = await anext(statuses)
            running, may_shrink = status.server_containers, bool(launcher.run.recipe.scaling)
            has_lost = running is not None and _has_lost_a_container(ready, running, may_shrink=may_shrink)
            if status.state == "failed" or has_lost:
                reason = status.reason if status.state == "failed" else "one of its containers ended or lost its pod"
                return status.failed(f"{DIED_UNDER_LOAD}: {status.eviction or reason}")
            if running is not None or ready.server_containers is None:
                is_whole.set()


async def _save_points(
    run: Run, run_state: RunState, client: Client, launcher: Launcher, is_whole: asyncio.Event
) -> None:
    sweep, scrubber, last_line = await asyncio.to_thread(run_state.read, Sweep), await launcher.scrubber(), b""
    if sweep is None:
        raise RunError("there is no sweep to follow")
    missing = {point.name for point in await asyncio.to_thread(missing_points, run)}
    # Points that ended while nobody watched count only if the server is seen to have lasted.
    await is_whole.wait()
    async with aclosing(client.output(sweep.job)) as lines:
        async for line in lines:
            frame = decode_frame(line)
            if frame is None:
                last_line = line
            elif frame.get("done"):
                if not missing:
                    return await asyncio.to_thread(run_state.write, sweep.with_(has_files=frame["has_files"]))
                break
            elif frame["point"] in missing:
                await asyncio.to_thread(_save, frame, load_of(run.recipe), run_state, scrubber)
                missing.remove(frame["point"])
                log.info("%s: %s is %s", run.name, frame["point"], "not run" if "not_run_because" in frame else "done")
    if missing:
        await asyncio.to_thread(run_state.write, sweep.with_(is_lost=True))
        said = scrubber.text(last_line.decode(errors="replace").strip()[:500])
        raise ServiceError(f"the load generator ended with {len(missing)} points to go: {said}")
    return None


def _save(frame: dict[str, Any], load: Load, run_state: RunState, scrubber: Scrubber) -> None:
    run_state.check_not_overtaken()
    folder = run_state.store.below(f"{POINTS}/{frame['point']}")
    if frame.get("summary"):
        folder.write(summary_name(load), scrubber.text(frame["summary"]).encode())
    if frame.get("timings"):
        folder.write(TIMINGS, json.dumps(frame["timings"]).encode())
    result = PointResult(
        point=frame["point"],
        not_run_because=scrubber.data(frame.get("not_run_because")),
        started_at=moment(frame.get("started")),
        ended_at=moment(frame.get("ended")),
        exit_status=frame.get("exit_status"),
        last_output=scrubber.text(frame.get("last_output", "")),
        successes=frame.get("successes", 0),
        errors=[(scrubber.text(describe_error(details)), times) for details, times in frame.get("errors", [])],
        startup_s=frame["first_request"] - frame["started"] if frame.get("first_request") else None,
    )
    folder.write(RESULT, result.model_dump_json(indent=2).encode())  # Last: it marks the point as measured.
