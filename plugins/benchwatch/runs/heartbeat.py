"""The heartbeat by which the janitor can tell that the command in charge of a run has died."""

import asyncio
import datetime as dt
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from benchwatch.clusters.local.identity import is_alive, this_command
from benchwatch.model.clock import now
from benchwatch.model.errors import ServiceError
from benchwatch.model.run import Run
from benchwatch.model.run_state import Heartbeat
from benchwatch.runs.run_state import RunState

_EVERY_S = 60
HEARTBEAT_TIMEOUT = dt.timedelta(minutes=10)


@asynccontextmanager
async def heartbeat(run: Run) -> AsyncIterator[None]:
    """Save this process's heartbeat in the run's folder, now and then every minute, until the block ends."""

    async def beat() -> None:
        with suppress(ServiceError):
            await asyncio.to_thread(RunState(run).write, this_command())

    async def keep_beating() -> None:
        while True:
            await asyncio.sleep(_EVERY_S)
            await beat()

    await beat()
    beating = asyncio.create_task(keep_beating())
    try:
        yield
    finally:
        beating.cancel()


def has_died(last: Heartbeat) -> bool:
    """Return whether the command is dead. That is known at once on its own machine, and elsewhere after a silence."""
    alive = is_alive(last)
    return now() > last.seen_at + HEARTBEAT_TIMEOUT if alive is None else not alive
