"""A staged load: its phases, and the replicas that an autoscaler is expected to keep during them."""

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
"""A number of replicas for each role, such as `prefill` and `decode`."""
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
    """The phase's name, which is also the name of its point."""
    request_rate: PositiveNumber
    """How many requests are sent each second."""
    duration: Duration
    """How long the phase sends requests."""
    pause: Pause | None = None
    """How long to pause after this phase. It overrides `load.pause`."""
    replicas: Replicas = {}
    """How many ready replicas each role should have after this phase, like `{prefill: 2, decode: 1}`."""


class Scaling(Section):
    replicas: Replicas = {}
    """How many ready replicas each role should have at the start. If it does not have them, no load is sent."""
    selector: Label | None = None
    """A label selector for the server's pods.

    By default these are the pods that the run deployed, or else the pods of the only Dynamo graph in the namespace.
    """
    role_label: Label | None = None
    """The pod label that names a pod's role.

    By default the role comes from Dynamo's labels and flags, `llm-d.ai/role` or `app.kubernetes.io/component`, and a
    pod with none of those is a `worker`.
    """
    namespace: Namespace | None = None
    """The namespace of the server's pods. It defaults to the cluster's, and to `default` for a local cluster."""
    context: Label | None = None
    """For a local cluster, the kubeconfig context in which the server's pods run. It defaults to the current one."""
    every: Duration = 2
    """How often the replicas are counted."""
    max_flaps: Count | None = None
    """A phase fails if its replicas turn from growing to shrinking, or back, more often than this."""
    max_gpus: PositiveCount | None = None
    """How many GPUs of the cluster's budget to reserve, if the server may grow beyond those that it starts with."""

    @property
    def longest_gap(self) -> dt.timedelta:
        """The longest allowed time between two samples. What happened during a longer gap counts as unknown."""
        return dt.timedelta(seconds=3 * self.every + 15)


class Stretch(Record):
    """A period in which every sample found the same ready replicas and the same number of GPUs."""

    since: dt.datetime
    until: dt.datetime
    ready: dict[str, int]
    gpus: int
    """The GPUs that the server's pods held, including pods that were starting or terminating."""

    def has(self, replicas: dict[str, int]) -> bool:
        """Return whether each role in `replicas` had exactly that many ready. Other roles may have any number."""
        return all(self.ready.get(role, 0) == count for role, count in replicas.items())


class Timeline(Record):
    """How a server's replicas changed during a run."""

    stretches: list[Stretch] = []

    def with_sample(self, sample: Stretch, longest_gap: dt.timedelta) -> "Timeline":
        """Return the timeline with one more sample, which extends the last stretch if it is the same and recent."""
        for last in self.stretches[-1:]:
            if (last.ready, last.gpus) == (sample.ready, sample.gpus) and sample.since - last.until <= longest_gap:
                return Timeline(stretches=[*self.stretches[:-1], last.with_(until=sample.until)])
        return Timeline(stretches=[*self.stretches, sample])


def format_replicas(replicas: dict[str, int]) -> str:
    """Return replica counts as text, like `2 prefill + 1 decode`."""
    return " + ".join(f"{count} {role}" for role, count in replicas.items()) or "no replicas"
