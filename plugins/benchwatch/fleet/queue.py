"""The queue for a cluster's GPU budget, as plain data. A run is admitted when it and all runs before it fit."""

import datetime as dt
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from pydantic import ConfigDict, Field

from benchwatch.model.fields import Record

# A waiting run whose lease runs out loses nothing: when it asks again, its place follows from `since`.
WAITING_LEASE = dt.timedelta(seconds=60)
LAUNCH_LEASE = dt.timedelta(minutes=10)


class QueueEntry(Record):
    name: str
    attempt: str
    gpus: int
    budget: int
    """The cluster's `gpu_budget`, as this run's site file states it."""
    since: dt.datetime
    campaign: str | None = None
    priority: int = 0
    plan: str = ""
    """All runs that were planned together, by one DAG run or command, have the same value here."""
    is_admitted: bool = False
    expires: dt.datetime
    """After this time, a waiting entry is dropped, and an admitted one lasts only as long as its workload."""


class Position(NamedTuple):
    """Where a run stands: how many GPUs are `held`, by which runs, and how many runs wait `ahead` of it."""

    is_admitted: bool
    held: int
    holders: list[str]
    ahead: int
    moved_at: dt.datetime | None


class Queue(Record):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    entries: list[QueueEntry] = Field(default=[], alias="turns")
    """The stored key cannot change, because workers of different versions share one queue."""
    moved_at: dt.datetime | None = None
    """The time when a run was last admitted."""

    def without(self, names: Collection[str]) -> Self:
        return self.with_(entries=[entry for entry in self.entries if entry.name not in names])

    def with_requests(self, own: Sequence[QueueEntry], at: dt.datetime) -> Self:
        """Return the queue with the `own` entries added or renewed, and admitted if they fit. No other is admitted."""
        entries = {entry.name: entry for entry in self.entries}
        for entry in own:
            known = entries.get(entry.name)
            known = known if known and known.attempt == entry.attempt else entry.with_(expires=at)
            if known.is_admitted:
                entries[entry.name] = known.with_(expires=at + LAUNCH_LEASE)
            elif known.expires < at + WAITING_LEASE / 2:
                entries[entry.name] = known.with_(expires=at + WAITING_LEASE)
        taken, moved_at = sum(entry.gpus for entry in entries.values() if entry.is_admitted), self.moved_at
        names = {entry.name for entry in own}
        for entry in _waiting_in_order(entries.values()):
            taken += entry.gpus
            if entry.name in names and taken <= entry.budget:
                entries[entry.name], moved_at = entry.with_(is_admitted=True, expires=at + LAUNCH_LEASE), at
        return self.with_(entries=list(entries.values()), moved_at=moved_at)

    def positions(self) -> dict[str, Position]:
        admitted = [entry for entry in self.entries if entry.is_admitted]
        held, holders = sum(entry.gpus for entry in admitted), [entry.name for entry in admitted]
        ahead = {entry.name: index for index, entry in enumerate(_waiting_in_order(self.entries))}
        return {
            entry.name: Position(entry.is_admitted, held, holders, ahead.get(entry.name, 0), self.moved_at)
            for entry in self.entries
        }


def _waiting_in_order(entries: Collection[QueueEntry]) -> list[QueueEntry]:
    """Return the waiting entries in order of arrival, with two exceptions.

    The runs of one plan fill that plan's places by priority, and backfills let nightly runs pass.
    """
    arrived = sorted((entry for entry in entries if not entry.is_admitted), key=lambda entry: (entry.since, entry.name))
    by_plan: dict[str, list[QueueEntry]] = {}
    for entry in sorted(arrived, key=lambda entry: -entry.priority):
        by_plan.setdefault(entry.plan, []).append(entry)
    ordered = [by_plan[entry.plan].pop(0) for entry in arrived]
    end = max((index + 1 for index, entry in enumerate(ordered) if entry.campaign == "nightly"), default=0)
    return [*sorted(ordered[:end], key=lambda entry: entry.campaign == "backfill"), *ordered[end:]]
