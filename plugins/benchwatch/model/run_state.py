"""What the steps of a run tell each other, through its folder in the artifact store."""

import datetime as dt
from typing import Literal

from benchwatch.model.clock import now
from benchwatch.model.fields import Record
from benchwatch.model.names import digest, slug

DIED_UNDER_LOAD = "the server died under load"


class Opened(Record):
    """Exists from `open` to `release`. Clearing a task opens the run again; a retry does not."""

    attempt: str


class Command(Record):
    """The command that takes a run through its steps. It rewrites this note for as long as it lives."""

    machine: str
    pid: int
    started: float
    seen_at: dt.datetime


class Queued(Record):
    """Since when the run has asked for its share of the cluster's budget. It gives the run its place."""

    attempt: str
    at: dt.datetime


class Workload(Record):
    kind: str
    name: str
    uid: str
    console_url: str | None = None
    outputs: list[str] = []
    """Where its chart makes it write."""


class Eviction(Record):
    """Work that the cluster cut short, and that was then started again."""

    reason: str
    gpu_hours: float = 0


class FailedTry(Record):
    """One that the cluster itself followed with a retry."""

    reason: str
    ended_at: dt.datetime | None = None
    gpu_hours: float = 0


class EarlierTries(Record):
    evictions: list[Eviction] = []


class Launched(Record):
    attempt: str
    at: dt.datetime
    complete: bool = False
    workloads: list[Workload] = []

    @property
    def outputs(self) -> list[str]:
        return [location for workload in self.workloads for location in workload.outputs]


class Status(Record):
    """A server has `succeeded` once it is ready, and `ended_at` is then when it became so."""

    state: Literal["queued", "running", "succeeded", "failed"]
    reason: str | None = None
    """Why it failed, or what it is queued for."""
    log: str | None = None
    """The saved log that best explains a failure."""
    started_at: dt.datetime | None = None
    ended_at: dt.datetime | None = None
    node_names: list[str] = []
    image_digests: list[str] = []
    was_too_late: bool = False
    server_containers: list[str] | None = None
    """The ones that run, by an id that a restart changes; None where that is not known."""
    admission: str | None = None
    """What the cluster's own queue says of it."""
    admitted_at: dt.datetime | None = None
    is_suspended: bool = False
    eviction: str | None = None
    """Why the cluster took its pods away. A run that then fails is not its image's failure."""
    requeues: list[Eviction] = []
    failed_tries: list[FailedTry] = []
    keeps_its_own_time: bool = False
    """The workload ends itself at the run's limits, and may then be retried."""
    died_at: dt.datetime | None = None
    """When a server that had been ready gave up its GPUs by itself."""

    @property
    def is_over(self) -> bool:
        return self.state in ("succeeded", "failed")

    def failed(self, reason: str, log: str | None = None) -> "Status":
        return self.with_(state="failed", reason=reason, log=log or self.log, ended_at=self.ended_at or now())

    def too_late(self, detail: str = "") -> "Status":
        return self.failed(f"it had not started when it could no longer meet `finish_by`{detail}").with_(
            was_too_late=True
        )


class Sweep(Record):
    """The load generator's job. One that is lost is replaced by a job for the points that are missing."""

    number: int
    job: Workload
    is_lost: bool = False
    has_files: bool = True


class PointResult(Record):
    """What the load generator reported for a point, apart from its summary."""

    point: str
    not_run_because: str | None = None
    started_at: dt.datetime | None = None
    ended_at: dt.datetime | None = None
    exit_status: int | None = None
    last_output: str = ""
    successes: int = 0
    errors: list[tuple[str, int]] = []
    startup_s: float | None = None


class CopiedFile(Record):
    path: str
    size: int
    sha256: str | None = None
    left_because: str | None = None
    url: str


class Collected(Record):
    files: list[CopiedFile] = []
    profile: str | None = None
    warnings: list[str] = []


class Released(Record):
    at: dt.datetime


class Failure(Record):
    reason: str


class BisectionProgress(Record):
    """Of a recipe's latest bisection, for the dashboard."""

    at: dt.datetime
    is_over: bool
    images: int
    runs: int
    max_runs: int
    sentence: str

    @staticmethod
    def path(recipe: str, track: str | None) -> str:
        return f"_bisections/{slug(recipe, 60)}-{digest([recipe, track], 8)}.json"
