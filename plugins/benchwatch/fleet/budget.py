"""Updates a cluster's queue safely, although many processes on many machines may update it at once."""

import asyncio
import random
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Sequence
from contextlib import aclosing
from functools import partial

from pydantic import ValidationError

from benchwatch.clusters.polling import answers
from benchwatch.fleet.base import Fleet
from benchwatch.fleet.queue import Position, Queue, QueueEntry
from benchwatch.model.clock import now
from benchwatch.model.errors import ServiceError

_TRIES = 40


async def _change(fleet: Fleet, change: Callable[[Queue], Awaitable[Queue]]) -> Queue:
    """Apply a change to the stored queue, and start over whenever another process has written in between."""
    for tried in range(_TRIES):
        text, version = await fleet.read_queue()
        try:
            old = Queue.model_validate_json(text or "{}")
        except ValidationError:
            raise ServiceError(
                "The GPU budget's queue is damaged. Once no run holds GPUs, delete it: it is the ConfigMap "
                "benchwatch-budget, or budget.json in the cluster's `workdir`."
            ) from None
        new = await change(old)
        content = new.model_dump_json(exclude_defaults=True) if new.entries else None
        if new == old or await fleet.write_queue(content, version):
            return new
        await asyncio.sleep(random.uniform(0, min(1, 0.05 * (tried + 1))))
    raise ServiceError(f"The GPU budget's queue could not be updated: other runs changed it {_TRIES} times in a row")


async def ask(fleet: Fleet, own: Sequence[QueueEntry]) -> dict[str, Position]:
    """Join the queue or stay in it, and return each run's position. This also frees ended and dead runs' shares."""

    async def change(queue: Queue) -> Queue:
        at, names = now(), {entry.name for entry in own}
        expired = [entry for entry in queue.entries if entry.expires <= at and entry.name not in names]
        admitted = [entry.name for entry in expired if entry.is_admitted]
        holding = await fleet.holding(admitted) if admitted else set()
        return queue.without({entry.name for entry in expired} - holding).with_requests(own, now())

    return (await _change(fleet, change)).positions()


async def hand_over(fleet: Fleet, name: str, attempt: str) -> None:
    """End an admitted run's lease. Its workload now exists, and the share lasts for as long as that does."""

    async def change(queue: Queue) -> Queue:
        own = (name, attempt)
        entries = [
            each.with_(expires=each.since) if (each.name, each.attempt) == own else each for each in queue.entries
        ]
        return queue.with_(entries=entries)

    await _change(fleet, change)


async def leave(fleet: Fleet, name: str, attempts: Collection[str]) -> None:
    """Remove the run's entry once its workload is gone. If `attempts` is empty, the entry of any attempt is removed."""

    async def change(queue: Queue) -> Queue:
        own = (entry for entry in queue.entries if entry.name == name and (not attempts or entry.attempt in attempts))
        return queue.without([entry.name for entry in own])

    await _change(fleet, change)


async def positions_of(fleet: Fleet, entry: QueueEntry) -> AsyncGenerator[Position | ServiceError]:
    """Yield the run's position every few seconds. This process's runs that wait for the cluster share one poll."""
    async with aclosing(answers(fleet.key, entry, partial(ask, fleet), fleet.poll_every_s, fleet.aclose)) as found:
        async for positions in found:
            yield positions if isinstance(positions, ServiceError) else positions[entry.name]
