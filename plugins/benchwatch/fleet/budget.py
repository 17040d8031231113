"""Changes a cluster's queue, which many processes on many machines change at once."""

import asyncio
import random
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Sequence
from contextlib import aclosing
from functools import partial

from pydantic import ValidationError

from benchwatch.clusters.polling import answers
from benchwatch.fleet.base import Fleet
from benchwatch.fleet.queue import Place, Queue, Turn
from benchwatch.model.clock import now
from benchwatch.model.errors import ServiceError

_TRIES = 40


async def _change(fleet: Fleet, change: Callable[[Queue], Awaitable[Queue]]) -> Queue:
    for tried in range(_TRIES):
        text, version = await fleet.read_queue()
        try:
            old = Queue.model_validate_json(text or "{}")
        except ValidationError:
            raise ServiceError("The budget's queue is damaged. Delete it once no run holds GPUs.") from None
        new = await change(old)
        content = new.model_dump_json(exclude_defaults=True) if new.turns else None
        if new == old or await fleet.write_queue(content, version):
            return new
        await asyncio.sleep(random.uniform(0, min(1, 0.05 * (tried + 1))))
    raise ServiceError(f"The budget's queue was changed by others {_TRIES} times in a row")


async def ask(fleet: Fleet, own: Sequence[Turn]) -> dict[str, Place]:
    """Joins the queue, or stays in it. Whoever asks also takes back the shares of runs that have ended or died."""

    async def change(queue: Queue) -> Queue:
        at, names = now(), {turn.name for turn in own}
        expired = [turn for turn in queue.turns if turn.expires <= at and turn.name not in names]
        admitted = [turn.name for turn in expired if turn.is_admitted]
        holding = await fleet.holding(admitted) if admitted else set()
        return queue.without({turn.name for turn in expired} - holding).asked_by(own, now())

    return (await _change(fleet, change)).places()


async def hand_over(fleet: Fleet, name: str, attempt: str) -> None:
    """The workload exists, so the share needs no lease any more."""

    async def change(queue: Queue) -> Queue:
        own = (name, attempt)
        return queue.with_(turns=[t.with_(expires=t.since) if (t.name, t.attempt) == own else t for t in queue.turns])

    await _change(fleet, change)


async def leave(fleet: Fleet, name: str, attempts: Collection[str]) -> None:
    """Only once the workload is gone. No attempts means any."""

    async def change(queue: Queue) -> Queue:
        own = (turn for turn in queue.turns if turn.name == name and (not attempts or turn.attempt in attempts))
        return queue.without([turn.name for turn in own])

    await _change(fleet, change)


async def places_of(fleet: Fleet, turn: Turn) -> AsyncGenerator[Place | ServiceError]:
    """Every few seconds, until it is closed. One question serves all the runs that wait here in this process."""
    async with aclosing(answers(fleet.key, turn, partial(ask, fleet), fleet.look_every_s, fleet.aclose)) as found:
        async for places in found:
            yield places if isinstance(places, ServiceError) else places[turn.name]
