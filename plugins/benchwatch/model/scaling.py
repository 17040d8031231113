"""A staged load: its phases, and the replicas that an autoscaler is expected to keep under it."""

import datetime as dt
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from benchwatch.model.fields import (
    Count,
    Duration,
    Label,
    LowerCase,
    Namespace,
    PositiveCount,
    PositiveNumber,
    Record,
    Section,
    Text,
    parse_duration,
)

Replicas = dict[LowerCase, Count]
"""By role."""
Pause = Annotated[
    float, BeforeValidator(lambda value: 0 if str(value) in ("0", "0.0", "0s") else parse_duration(value))
]

STANDARD_START = {"prefill": 1, "decode": 1}
STANDARD_LOAD: dict[str, Any] = {
    "isl": 4000,
    "osl": 150,
    "pause": 30,
    "phases": [
        {"name": "low", "request_rate": 8, "duration": 90},
        {"name": "medium", "request_rate": 15, "duration": 120},
        {"name": "high", "request_rate": 25, "duration": 180, "replicas": {"prefill": 2, "decode": 1}},
    ],
}


class Phase(Section):
    name: Annotated[Text, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$")]
    request_rate: PositiveNumber
    duration: Duration
    pause: Pause | None = None
    replicas: Replicas = {}


class Scaling(Section):
    replicas: Replicas = {}
    selector: Label | None = None
    role_label: Label | None = None
    namespace: Namespace | None = None
    context: Label | None = None
    every: Duration = 2
    max_flaps: Count | None = None
    max_gpus: PositiveCount | None = None

    @property
    def longest_gap(self) -> dt.timedelta:
        """Between samples. What happened in a longer one is not known."""
        return dt.timedelta(seconds=3 * self.every + 15)


class Stretch(Record):
    """From one sample to a later one, with all between them alike."""

    since: dt.datetime
    until: dt.datetime
    ready: dict[str, int]
    gpus: int
    """Held, by pods that are starting or leaving too."""

    def has(self, replicas: dict[str, int]) -> bool:
        return all(self.ready.get(role, 0) == count for role, count in replicas.items())


class Timeline(Record):
    stretches: list[Stretch] = []

    def with_sample(self, sample: Stretch, longest_gap: dt.timedelta) -> "Timeline":
        for last in self.stretches[-1:]:
            if (last.ready, last.gpus) == (sample.ready, sample.gpus) and sample.since - last.until <= longest_gap:
                return Timeline(stretches=[*self.stretches[:-1], last.with_(until=sample.until)])
        return Timeline(stretches=[*self.stretches, sample])


def in_words(replicas: dict[str, int]) -> str:
    return " + ".join(f"{count} {role}" for role, count in replicas.items()) or "no replicas"
