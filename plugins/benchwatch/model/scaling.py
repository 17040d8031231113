"""A staged load: its phases, and the replicas that an autoscaler is expected to keep under it."""

import datetime as dt
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from benchwatch.model.fields import (
    DURATION,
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
    float, BeforeValidator(lambda value: 0 if str(value) in ("0", "0.0", "0s") else parse_duration(value)), DURATION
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
    """Also that of its point."""
    request_rate: PositiveNumber
    """Requests a second."""
    duration: Duration
    """Of its load."""
    pause: Pause | None = None
    """Instead of the load's."""
    replicas: Replicas = {}
    """Expected after it, by role."""


class Scaling(Section):
    replicas: Replicas = {}
    """Expected at the start, by role. If they are not there, no load is sent."""
    selector: Label | None = None
    """Of the server's pods; else those that the run deployed, else those of the namespace's one Dynamo graph."""
    role_label: Label | None = None
    """Else Dynamo's labels and flags, `llm-d.ai/role` or `app.kubernetes.io/component`; else each is a `worker`."""
    namespace: Namespace | None = None
    """Else the cluster's, and for a local cluster `default`."""
    context: Label | None = None
    """For a local cluster, in its kubeconfig; else the current one."""
    every: Duration = 2
    """Between samples."""
    max_flaps: Count | None = None
    """A phase with more fails."""
    max_gpus: PositiveCount | None = None
    """What the budget sets aside, if more than the server starts with."""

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
