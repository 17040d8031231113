"""How the janitor can tell that the command which runs a run has died."""

import asyncio
import datetime as dt
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from benchwatch.clusters.local.identity import is_alive, this_command
from benchwatch.model.clock import now
from benchwatch.model.errors import ServiceError
from benchwatch.model.run import Run
from benchwatch.model.run_state import Command
from benchwatch.runs.run_state import RunState

_EVERY_S = 60
SILENT_FOR = dt.timedelta(minutes=10)


@asynccontextmanager
async def heartbeat(run: Run) -> AsyncIterator[None]:
    async def show() -> None:
        with suppress(ServiceError):
            await asyncio.to_thread(RunState(run).write, this_command())

    async def keep_showing() -> None:
        while True:
            await asyncio.sleep(_EVERY_S)
            await show()

    await show()
    showing = asyncio.create_task(keep_showing())
    try:
        yield
    finally:
        showing.cancel()


def has_died(command: Command) -> bool:
    """On its own machine that is known at once."""
    alive = is_alive(command)
    return now() > command.seen_at + SILENT_FOR if alive is None else not alive
