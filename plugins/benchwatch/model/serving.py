"""What a serving recipe asks for: the load, its points, and the objectives."""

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

MAX_POINTS = 500
Fraction = Annotated[float, Field(ge=0, le=1)]
Variable = Annotated[Text, Field(pattern=r"^[^=]+$")]


class Point(Record):
    """One load level."""

    isl: int | None = None
    osl: int | None = None
    concurrency: int | None = None
    request_rate: float | None = None

    @property
    def name(self) -> str:
        parts = (("isl", self.isl), ("osl", self.osl), ("c", self.concurrency), ("r", self.request_rate))
        return "-".join(f"{prefix}{value:.12g}" for prefix, value in parts if value) or "all"

    def agrees_with(self, other: "Point") -> bool:
        """In all that `other` states."""
        return all(value in (None, getattr(self, key)) for key, value in other)


class Lengths(Section):
    isl: PositiveCount
    osl: PositiveCount


def _tokenizer(name: Any, info: ValidationInfo) -> Any:
    """A folder beside the recipe outranks a Hugging Face name, as it does in transformers."""
    path = anchored(name, info)
    return path if isinstance(path, str) and Path(path).is_dir() else anchored_if_a_path(name, info)


class Load(Section):
    isl: OneOrMany[PositiveCount] = []
    osl: OneOrMany[PositiveCount] = []
    lengths: OneOrMany[Lengths] = []
    concurrency: OneOrMany[PositiveCount] = []
    request_rate: OneOrMany[PositiveNumber] = []
    only: OneOrMany[Label] = []
    trace: File | None = None
    generator: Literal["aiperf", "vllm", "sglang"] = "aiperf"
    requests: PositiveCount | None = None
    rounds: PositiveCount | None = None
    duration: Duration | None = None
    warmup_requests: Count | None = None
    warmup_duration: Duration | None = None
    streaming: bool = True
    exact_output: bool = True
    endpoint_type: Literal["chat", "completions"] = "chat"
    tokenizer: Annotated[Label, BeforeValidator(_tokenizer)] | None = None
    prompts: Literal["distinct", "aiperf"] = "distinct"
    seed: Count = 0
    export_level: Literal["summary", "records", "raw"] = "records"
    max_error_rate: Fraction = 0.01
    request_timeout: Duration = 600
    extra_args: OneOrMany[Text] = []
    env: dict[Variable, Text] = {}

    @model_validator(mode="after")
    def _has_points(self) -> Self:
        ways = [bool(self.isl or self.osl), bool(self.lengths), bool(self.trace)]
        if sum(ways) != 1 or bool(self.isl) != bool(self.osl):
            raise ValueError("give one of: `isl` with `osl`, `lengths`, or `trace`")
        if not (self.concurrency or self.request_rate or self.trace):
            raise ValueError("give `concurrency`, `request_rate` or both")
        pairs = len(self.isl) * len(self.osl) + len(self.lengths)
        if (count := (pairs or 1) * (len(self.concurrency) or 1) * (len(self.request_rate) or 1)) > MAX_POINTS:
            raise ValueError(f"{count} points is more than the {MAX_POINTS} that a sweep may have")
        if len(names := {point.name for point in self.all_points}) < count:
            raise ValueError("a point is listed twice")
        for name in set(self.only) - names:
            raise ValueError(f"`only` names '{name}', which is no point of this load. {suggest(name, names)}")
        return self

    @model_validator(mode="after")
    def _suits_its_generator(self) -> Self:
        if self.rounds and (self.requests or not self.concurrency):
            raise ValueError("`rounds` times `concurrency` is the number of requests, so it goes instead of `requests`")
        for key in ("trace", "duration", "warmup_duration") if self.generator != "aiperf" else ():
            if getattr(self, key):
                raise ValueError(f"`{key}` needs the generator aiperf")
        return self

    @property
    def points(self) -> list[Point]:
        return [point for point in self.all_points if point.name in self.only or not self.only]

    @property
    def all_points(self) -> list[Point]:
        pairs = [*product(self.isl, self.osl), *((pair.isl, pair.osl) for pair in self.lengths)]
        return [
            Point(isl=isl or None, osl=osl or None, concurrency=concurrency or None, request_rate=rate or None)
            for isl, osl in pairs or [(0, 0)]
            for concurrency in self.concurrency or [0]
            for rate in self.request_rate or [0]
        ]

    def requests_at(self, point: Point) -> int | None:
        """None if the duration or the trace alone ends the point."""
        if self.rounds and point.concurrency:
            return self.rounds * point.concurrency
        if self.requests or self.duration or self.trace:
            return self.requests
        return max(20 * (point.concurrency or 0), 640)

    def warmup_at(self, point: Point) -> int | None:
        """None if the duration alone ends the warm-up."""
        if self.warmup_requests is not None or self.warmup_duration:
            return self.warmup_requests
        return 0 if self.trace else point.concurrency or 1


class At(Section):
    isl: PositiveCount | None = None
    osl: PositiveCount | None = None
    concurrency: PositiveCount | None = None
    request_rate: PositiveNumber | None = None

    def names(self, point: Point) -> bool:
        return point.agrees_with(Point(**dict(self)))


class Slo(Section):
    """Latencies and the error rate are upper limits; rates, which end in `_per_s...`, are lower ones."""

    ttft_mean_ms: PositiveNumber | None = None
    ttft_p50_ms: PositiveNumber | None = None
    ttft_p99_ms: PositiveNumber | None = None
    tpot_mean_ms: PositiveNumber | None = None
    tpot_p50_ms: PositiveNumber | None = None
    tpot_p99_ms: PositiveNumber | None = None
    latency_mean_ms: PositiveNumber | None = None
    latency_p50_ms: PositiveNumber | None = None
    latency_p99_ms: PositiveNumber | None = None
    error_rate: Fraction | None = None
    requests_per_s: PositiveNumber | None = None
    output_tokens_per_s: PositiveNumber | None = None
    output_tokens_per_s_per_user: PositiveNumber | None = None
    at: At | None = None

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
    key: Label


class ApiKey(Section):
    secret: SecretKey | None = None
    env: Variable | None = None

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
