"""The queue for a cluster's GPU budget, as a value. A run starts when it and all before it fit."""

import datetime as dt
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from benchwatch.model.fields import Record

# A waiting run that lapses loses nothing: its place follows from `since`.
WAITING_LEASE = dt.timedelta(seconds=60)
LAUNCH_LEASE = dt.timedelta(minutes=10)


class Turn(Record):
    name: str
    attempt: str
    gpus: int
    budget: int
    """As that run's site has it."""
    since: dt.datetime
    campaign: str | None = None
    priority: int = 0
    plan: str = ""
    """The same for the runs of one campaign run."""
    is_admitted: bool = False
    expires: dt.datetime
    """After this, a waiting turn lapses, and an admitted one lasts only as long as its workload."""


class Place(NamedTuple):
    is_admitted: bool
    held: int
    holders: list[str]
    ahead: int
    moved_at: dt.datetime | None


class Queue(Record):
    turns: list[Turn] = []
    moved_at: dt.datetime | None = None
    """When a run was last admitted."""

    def without(self, names: Collection[str]) -> Self:
        return self.with_(turns=[turn for turn in self.turns if turn.name not in names])

    def asked_by(self, own: Sequence[Turn], at: dt.datetime) -> Self:
        """With those turns joined or renewed, and admitted if they fit. Each is admitted only by its own process."""
        turns = {turn.name: turn for turn in self.turns}
        for turn in own:
            known = turns.get(turn.name)
            known = known if known and known.attempt == turn.attempt else turn.with_(expires=at)
            if known.is_admitted:
                turns[turn.name] = known.with_(expires=at + LAUNCH_LEASE)
            elif known.expires < at + WAITING_LEASE / 2:
                turns[turn.name] = known.with_(expires=at + WAITING_LEASE)
        taken, moved_at = sum(turn.gpus for turn in turns.values() if turn.is_admitted), self.moved_at
        names = {turn.name for turn in own}
        for turn in _waiting_in_order(turns.values()):
            taken += turn.gpus
            if turn.name in names and taken <= turn.budget:
                turns[turn.name], moved_at = turn.with_(is_admitted=True, expires=at + LAUNCH_LEASE), at
        return self.with_(turns=list(turns.values()), moved_at=moved_at)

    def places(self) -> dict[str, Place]:
        admitted = [turn for turn in self.turns if turn.is_admitted]
        held, holders = sum(turn.gpus for turn in admitted), [turn.name for turn in admitted]
        ahead = {turn.name: index for index, turn in enumerate(_waiting_in_order(self.turns))}
        return {
            turn.name: Place(turn.is_admitted, held, holders, ahead.get(turn.name, 0), self.moved_at)
            for turn in self.turns
        }


def _waiting_in_order(turns: Collection[Turn]) -> list[Turn]:
    """By arrival. The runs of one plan fill their places by priority, and backfills let nightly runs pass."""
    arrived = sorted((turn for turn in turns if not turn.is_admitted), key=lambda turn: (turn.since, turn.name))
    by_plan: dict[str, list[Turn]] = {}
    for turn in sorted(arrived, key=lambda turn: -turn.priority):
        by_plan.setdefault(turn.plan, []).append(turn)
    ordered = [by_plan[turn.plan].pop(0) for turn in arrived]
    end = max((index + 1 for index, turn in enumerate(ordered) if turn.campaign == "nightly"), default=0)
    return [*sorted(ordered[:end], key=lambda turn: turn.campaign == "backfill"), *ordered[end:]]
