"""What a serving recipe asks for: the load, its points, and the objectives."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from benchwatch.model.errors import suggest
from benchwatch.model.fields import (
    Count,
    Duration,
    File,
    Label,
    OneOrMany,
    PositiveCount,
    PositiveNumber,
    Record,
    Section,
    Text,
    anchored,
    anchored_if_a_path,
)
from benchwatch.model.scaling import Pause, Phase

MAX_POINTS = 500
_SLOWEST_REQUEST_S = 30
Fraction = Annotated[float, Field(ge=0, le=1)]
Variable = Annotated[Text, Field(pattern=r"^[^=]+$")]


class Point(Record):
    """One load level."""

    isl: int | None = None
    osl: int | None = None
    concurrency: int | None = None
    request_rate: float | None = None
    phase: str | None = None
    phase_number: int | None = None
    cached_prompts: bool | None = None

    @property
    def in_flight(self) -> int:
        """At most."""
        return self.concurrency or math.ceil((self.request_rate or 1) * _SLOWEST_REQUEST_S)

    @property
    def name(self) -> str:
        parts = (("isl", self.isl), ("osl", self.osl), ("c", self.concurrency), ("r", self.request_rate))
        level = "-".join(f"{prefix}{value:.12g}" for prefix, value in parts if value) or "all"
        return self.phase or level + "-cached" * bool(self.cached_prompts)

    def agrees_with(self, other: "Point") -> bool:
        """In all that `other` states."""
        return all(value in (None, getattr(self, key)) for key, value in other)


class Lengths(Section):
    isl: PositiveCount
    """Input tokens."""
    osl: PositiveCount
    """Output tokens."""
    concurrency: OneOrMany[PositiveCount] = []
    """Instead of the load's."""
    cached_prompts: bool = False
    """One prompt for each unit of concurrency, repeated, to measure decoding alone."""


def _tokenizer(name: Any, info: ValidationInfo) -> Any:
    """A folder beside the recipe outranks a Hugging Face name, as it does in transformers."""
    path = anchored(name, info)
    return path if isinstance(path, str) and Path(path).is_dir() else anchored_if_a_path(name, info)


class Load(Section):
    isl: OneOrMany[PositiveCount] = []
    """Input tokens. Each goes with each `osl`."""
    osl: OneOrMany[PositiveCount] = []
    """Output tokens."""
    lengths: OneOrMany[Lengths] = []
    """Pairs, instead of `isl` and `osl`."""
    concurrency: OneOrMany[PositiveCount] = []
    """Requests under way at once."""
    request_rate: OneOrMany[PositiveNumber] = []
    """Requests a second. With a concurrency too, that caps it."""
    phases: OneOrMany[Phase] = []
    """A staged load, instead of `concurrency` and `request_rate`."""
    pause: Pause = 0
    """After each phase, the last too. It lasts at least until the generator has drained and started again."""
    only: OneOrMany[Label] = []
    """Names of points. The others are left out, as in a rerun."""
    trace: File | None = None
    """A Mooncake trace, replayed on its own schedule unless a concurrency or rate is given."""
    generator: Literal["aiperf", "genai-perf", "vllm", "sglang"] = "aiperf"
    """`vllm` and `sglang` run only on Slurm, and `genai-perf` only elsewhere."""
    requests: PositiveCount | None = None
    """A point ends after these or its `duration`; with neither, after max(20 x concurrency, 640)."""
    rounds: PositiveCount | None = None
    """Instead of `requests`: that many times the point's concurrency."""
    duration: Duration | None = None
    """Of a point, at most."""
    warmup_requests: Count | None = None
    """Else one for each unit of concurrency, and none for a trace or a phase."""
    warmup_duration: Duration | None = None
    """Of a point's warm-up, at most."""
    streaming: bool = True
    """Without it there is no TTFT."""
    exact_output: bool = True
    """Sends `min_tokens`, `ignore_eos`, temperature 0 and repetition penalty 1."""
    endpoint_type: Literal["chat", "completions"] = "chat"
    """The API that is called."""
    tokenizer: Annotated[Label, BeforeValidator(_tokenizer)] | None = None
    """A Hugging Face name, or a folder; else `model`."""
    prompts: Literal["distinct", "aiperf"] = "distinct"
    """benchwatch's, which are never repeated, or aiperf's 100."""
    seed: Count = 0
    """Of the prompts."""
    export_level: Literal["summary", "records", "raw"] = "records"
    """What aiperf saves. With `summary`, a total failure has no cause."""
    max_error_rate: Fraction = 0.01
    """A point with more is invalid."""
    request_timeout: Duration = 600
    """For one request."""
    extra_args: OneOrMany[Text] = []
    """For the generator."""
    env: dict[Variable, Text] = {}
    """For the generator."""

    @property
    def _has_concurrency(self) -> bool:
        return bool(self.concurrency or (self.lengths and all(each.concurrency for each in self.lengths)))

    @model_validator(mode="after")
    def _phases_stand_alone(self) -> Self:
        others = ("lengths", "trace", "concurrency", "request_rate", "requests", "duration", "warmup_duration")
        for key in (key for key in others if self.phases and getattr(self, key)):
            raise ValueError(f"`{key}` does not go with `phases`, each of which has its own rate and duration")
        if self.phases and len(self.isl) * len(self.osl) > 1:
            raise ValueError("`phases` take one `isl` and one `osl`")
        if self.pause and not self.phases:
            raise ValueError("`pause` goes with `phases`")
        return self

    @model_validator(mode="after")
    def _has_points(self) -> Self:
        ways = [bool(self.isl or self.osl), bool(self.lengths), bool(self.trace)]
        if sum(ways) != 1 or bool(self.isl) != bool(self.osl):
            raise ValueError("give one of: `isl` with `osl`, `lengths`, or `trace`")
        if not (self._has_concurrency or self.request_rate or self.trace or self.phases):
            raise ValueError("give `concurrency`, `request_rate` or both, or `phases`")
        levels = len(self.concurrency) or 1
        own = sum(len(each.concurrency) or levels for each in self.lengths) + len(self.isl) * len(self.osl) * levels
        if (count := (own or levels) * (len(self.request_rate) + len(self.phases) or 1)) > MAX_POINTS:
            raise ValueError(f"{count} points is more than the {MAX_POINTS} that a sweep may have")
        if len(names := {point.name for point in self.all_points}) < count:
            raise ValueError("a point is listed twice")
        for name in set(self.only) - names:
            raise ValueError(f"`only` names '{name}', which is no point of this load. {suggest(name, names)}")
        return self

    @model_validator(mode="after")
    def _suits_its_generator(self) -> Self:
        if self.rounds and (self.requests or not self._has_concurrency):
            raise ValueError("`rounds` times `concurrency` is the number of requests, so it goes instead of `requests`")
        for key in ("trace", "duration", "warmup_duration") if self.generator != "aiperf" else ():
            if getattr(self, key):
                raise ValueError(f"`{key}` needs the generator aiperf")
        if self.generator == "genai-perf" and any(each.concurrency and each.request_rate for each in self.all_points):
            raise ValueError("genai-perf takes `concurrency` or `request_rate`, not both")
        for point in (point for point in self.all_points if point.cached_prompts):
            if not point.concurrency or self.generator in ("vllm", "sglang"):
                raise ValueError("`cached_prompts` needs a `concurrency`, and the generator aiperf or genai-perf")
        return self

    @property
    def is_whole(self) -> bool:
        """A phase means nothing without those before it, so none is ever left out."""
        return bool(self.phases or not self.only)

    @property
    def points(self) -> list[Point]:
        return [point for point in self.all_points if self.is_whole or point.name in self.only]

    @property
    def all_points(self) -> list[Point]:
        staged = [
            {"phase": phase.name, "phase_number": number, "request_rate": phase.request_rate}
            for number, phase in enumerate(self.phases, 1)
        ]
        paces: list[dict[str, Any]] = staged or [{"request_rate": rate or None} for rate in self.request_rate or [0]]
        return [point.with_(**pace) for point in self._shapes() for pace in paces]

    def _shapes(self) -> Iterator[Point]:
        for each in [*self.lengths, *(Lengths(isl=isl, osl=osl) for isl, osl in product(self.isl, self.osl))]:
            shape = Point(isl=each.isl, osl=each.osl, cached_prompts=each.cached_prompts or None)
            yield from (shape.with_(concurrency=level or None) for level in each.concurrency or self.concurrency or [0])
        if self.trace:
            yield from (Point(concurrency=level or None) for level in self.concurrency or [0])

    def phases_up_to(self, point: Point) -> list[Phase]:
        """With their pauses filled in. Its own is the last."""
        return [
            each.model_copy(update={"pause": self._pause_after(each)})
            for each in self.phases[: point.phase_number or 0]
        ]

    def _pause_after(self, phase: Phase) -> float:
        return self.pause if phase.pause is None else phase.pause

    @property
    def staged_seconds(self) -> float:
        return sum(phase.duration + self._pause_after(phase) for phase in self.phases)

    def duration_at(self, point: Point) -> float | None:
        return self.phases_up_to(point)[-1].duration if point.phase else self.duration

    def requests_at(self, point: Point) -> int | None:
        """None if the duration or the trace alone ends the point."""
        if self.rounds and point.concurrency:
            return self.rounds * point.concurrency
        if point.phase and self.generator == "genai-perf":  # It ends by a count alone.
            return math.ceil((point.request_rate or 0) * (self.duration_at(point) or 0))
        if self.requests or self.duration_at(point) or self.trace:
            return self.requests
        return max(20 * (point.concurrency or 0), 640)

    def warmup_at(self, point: Point) -> int | None:
        """None if the duration alone ends the warm-up."""
        if self.warmup_requests is not None or self.warmup_duration:
            return self.warmup_requests
        return 0 if self.trace or point.phase else point.concurrency or 1

    def prompts_at(self, point: Point, requests: int) -> int | None:
        """How many benchwatch writes; None if the generator brings its own. It starts over when they run out."""
        if point.cached_prompts:
            return point.concurrency
        return requests if self.prompts == "distinct" and not self.trace else None

    def request_fields(self, point: Point) -> dict[str, Any]:
        fields: dict[str, Any] = {"max_tokens": point.osl} if point.osl else {}
        if self.exact_output:
            fields |= {"min_tokens": point.osl} if point.osl else {}
            fields |= {"ignore_eos": "true", "temperature": 0, "repetition_penalty": 1}
        return fields


class At(Section):
    isl: PositiveCount | None = None
    """That of the point."""
    osl: PositiveCount | None = None
    """That of the point."""
    concurrency: PositiveCount | None = None
    """That of the point."""
    request_rate: PositiveNumber | None = None
    """That of the point."""
    phase: Label | None = None
    """Its name."""

    def names(self, point: Point) -> bool:
        return point.agrees_with(Point(**dict(self)))


class Slo(Section):
    """Latencies and the error rate are upper limits; rates, which end in `_per_s...`, are lower ones."""

    ttft_mean_ms: PositiveNumber | None = None
    """At most."""
    ttft_p50_ms: PositiveNumber | None = None
    """At most."""
    ttft_p99_ms: PositiveNumber | None = None
    """At most."""
    tpot_mean_ms: PositiveNumber | None = None
    """At most."""
    tpot_p50_ms: PositiveNumber | None = None
    """At most."""
    tpot_p99_ms: PositiveNumber | None = None
    """At most."""
    latency_mean_ms: PositiveNumber | None = None
    """At most."""
    latency_p50_ms: PositiveNumber | None = None
    """At most."""
    latency_p99_ms: PositiveNumber | None = None
    """At most."""
    error_rate: Fraction | None = None
    """At most, from 0 to 1."""
    requests_per_s: PositiveNumber | None = None
    """At least."""
    output_tokens_per_s: PositiveNumber | None = None
    """At least."""
    output_tokens_per_s_per_user: PositiveNumber | None = None
    """At least."""
    at: At | None = None
    """The points that must keep the limits; else any one must."""

    @property
    def limits(self) -> dict[str, float]:
        return self.model_dump(exclude={"at"}, exclude_none=True)

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self.limits:
            raise ValueError("give at least one limit, like ttft_p99_ms: 500")
        return self


class SecretKey(Section):
    """A key of a Kubernetes Secret."""

    name: Label
    """Of a Kubernetes Secret."""
    key: Label
    """In that Secret."""


class ApiKey(Section):
    secret: SecretKey | None = None
    """On Kubernetes."""
    env: Variable | None = None
    """Elsewhere: the variable that holds it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.secret is None) == (self.env is None):
            raise ValueError("give either `secret: {name, key}` (on Kubernetes) or `env: VARIABLE` (locally)")
        return self


def _endpoint(url: str) -> str:
    if not url.startswith(("http://", "https://")) or "@" in url:
        raise ValueError("expected a URL like http://host:8000, without a password: see `api_key`")
    return url.rstrip("/").removesuffix("/v1")


Endpoint = Annotated[Text, AfterValidator(_endpoint)]
