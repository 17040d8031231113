"""Polls a cluster with one query at a time, on behalf of all the runs that wait on it in this process."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from benchwatch.model.errors import ServiceError

Question = TypeVar("Question")
Answer = TypeVar("Answer")
_LEAST_PAUSE_S = 0.5


class _Poll(Generic[Question, Answer]):
    def __init__(self, ask: Callable[[list[Question]], Awaitable[Answer]], every_s: float) -> None:
        self.waiting: dict[asyncio.Queue[Answer | Exception], Question] = {}
        self.newcomer = asyncio.Event()
        self.task = asyncio.create_task(self._serve(ask, every_s))

    async def _serve(self, ask: Callable[[list[Question]], Awaitable[Answer]], every_s: float) -> None:
        while True:
            self.newcomer.clear()
            asked = dict(self.waiting)
            try:
                answer: Answer | Exception = await ask(list(asked.values()))
            except Exception as error:
                answer = error
            for inbox in asked:
                if inbox.full():  # Only the newest answer is of use.
                    inbox.get_nowait()
                inbox.put_nowait(answer)
            await asyncio.sleep(min(every_s, _LEAST_PAUSE_S))
            with suppress(TimeoutError):
                async with asyncio.timeout(every_s - _LEAST_PAUSE_S):
                    await self.newcomer.wait()


_polls: dict[tuple[asyncio.AbstractEventLoop, Hashable], tuple[_Poll[Any, Any], Callable[[], Awaitable[None]] | None]]
_polls = {}


async def answers(
    key: Hashable,
    question: Question,
    ask: Callable[[list[Question]], Awaitable[Answer]],
    every_s: float,
    close: Callable[[], Awaitable[None]] | None = None,
) -> AsyncGenerator[Answer | ServiceError]:
    """Yield the cluster's answers to a question until the generator is closed.

    All callers with the same `key` share the `ask` of the first. A ServiceError is yielded and not raised, so that an
    outage of the cluster ends no wait.
    """
    place, inbox = (asyncio.get_running_loop(), key), asyncio.Queue[Answer | Exception](1)
    poll, close = _polls[place] = _polls.get(place) or (_Poll(ask, every_s), close)
    poll.waiting[inbox] = question
    poll.newcomer.set()
    try:
        while True:
            answer = await inbox.get()
            if isinstance(answer, Exception) and not isinstance(answer, ServiceError):
                raise answer
            yield answer
    finally:
        del poll.waiting[inbox]
        if not poll.waiting:
            del _polls[place]
            poll.task.cancel()
            await asyncio.wait([poll.task])
            if close:
                await close()
