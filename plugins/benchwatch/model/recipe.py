"""A recipe once its templates are filled: what to launch and what to measure."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from benchwatch.model.errors import suggest
from benchwatch.model.fields import (
    ANY_CASE,
    Count,
    Duration,
    Image,
    Label,
    Location,
    LowerCase,
    OneOrMany,
    PositiveCount,
    PositiveNumber,
    Section,
    Share,
    Steps,
    Text,
)
from benchwatch.model.launch import Launch
from benchwatch.model.metrics import BUILT_IN
from benchwatch.model.profiler import with_its_load
from benchwatch.model.scaling import Scaling
from benchwatch.model.serving import ApiKey, At, Endpoint, Load, Slo

Campaign = Literal["nightly", "reproducibility", "backfill", "bisect"]
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
Campaigns = OneOrMany[Annotated[Campaign, ANY_CASE]]


class ModelShape(Section):
    """A Llama-shaped model."""

    layers: PositiveCount
    """Of the decoder."""
    hidden: PositiveCount
    """The model's width."""
    ffn: PositiveCount
    """The width of a feed-forward layer, or of one expert."""
    kv_heads: PositiveCount
    """Heads for keys and values."""
    vocabulary: PositiveCount
    """Tokens that it knows."""
    head_size: PositiveCount = 128
    """Of an attention head."""
    active_experts: PositiveCount = 1
    """For each token."""


class Training(Section):
    steps: PositiveCount | None = None
    """How many steps a valid run reaches. Pass `{{ steps }}` on to set it too."""
    global_batch_size: PositiveCount | None = None
    """For when the log does not say."""
    sequence_length: PositiveCount | None = None
    """For when the log does not say."""
    optimizer: Label | None = None
    """For when the log does not say."""
    window: Steps | None = None
    """The steps that count, like `10:29`."""
    profiler_steps: Steps | None = None
    """The steps to avoid, like `5:7`."""
    flops_per_sample: PositiveNumber | None = None
    """Outranks the log's own count."""
    shape: ModelShape | None = None
    """Of a Llama-shaped model, to count its FLOPs."""

    @model_validator(mode="after")
    def _window_is_reached(self) -> Self:
        if self.window and self.steps and self.window.last > self.steps:
            raise ValueError(f"the window {self.window} ends after the last of {self.steps} steps")
        return self


def _metric(name: str) -> str:
    if name not in BUILT_IN:
        raise ValueError(f"unknown metric '{name}'. {suggest(name, BUILT_IN)}")
    return name


def _figures(figures: dict[str, float]) -> dict[str, float]:
    if figures.get("mfu", 0) > 1:
        raise ValueError("an MFU is a fraction, like 0.45")
    return figures


def _floors(floors: dict[str, float]) -> dict[str, float]:
    for name in (name for name in floors if BUILT_IN[name].better != "higher"):
        raise ValueError(f"a lower {name} is better, so it has no floor. Use a rate, such as tokens_per_s, or `slo`.")
    return floors


Figures = Annotated[dict[Annotated[Text, AfterValidator(_metric)], PositiveNumber], AfterValidator(_figures)]


class Judge(Section):
    min_change: Share = 0.01
    """The smallest slowdown that matters. Raising it also quietens what is open."""
    rerun: bool = True
    """Whether a suspect night is run again."""
    floors: Annotated[Figures, AfterValidator(_floors)] = {}
    """Least values, like `{mfu: 0.45}`. One run below is `suspect` and two are `regressed`, baseline or not."""


class Reproducibility(Section):
    image: Image | None = None
    """Else the recipe's. It is pinned by digest; if no registry shows it, the pods' digests must agree."""
    repeats: Annotated[PositiveCount, Field(ge=2, le=100)] = 5
    """Runs of that image."""
    published: Figures = {}
    """Figures to reproduce, like `{step_time_s: 20.9, mfu: 0.67}`."""
    at: At | None = None
    """For serving, the point that they are from."""
    tolerance: Share = 0.05
    """Further off is not reproduced, and fails the campaign if it is the worse side."""


def _weekday(name: Any) -> str:
    for day in WEEKDAYS:
        if len(str(name)) >= 3 and day.startswith(str(name).lower()):
            return day
    raise ValueError(f"'{name}' is not a day like mon or Monday; several days are a list, like [mon, thu]")


class Membership(Section):
    """The keys by which a campaign picks recipes, before it knows their images."""

    campaigns: Campaigns = []
    """Those that pick it by themselves."""
    days: OneOrMany[Annotated[str, BeforeValidator(_weekday)]] = []
    """The weekdays of the logical date on which the nightly runs it; else all."""
    priority: int = 0
    """Higher goes first where the night has limits or the cluster a budget."""
    quarantined: bool = False
    """Its rows are stored and judged, but they fail nothing, and are neither rerun nor told."""


def _outputs(location: str) -> str:
    if "://" in location and not re.fullmatch(r"(gs|pvc)://[a-z0-9][\w.-]*/.+", location):
        raise ValueError(f"'{location}' is not a folder, gs://bucket/path or pvc://claim/path")
    if ".." in location.split("/"):
        raise ValueError(f"'{location}' may not hold '..'")
    return location.rstrip("/")


_SERVING_KEYS = ("endpoint", "served_model", "api_key", "decode_gpus", "ready_timeout", "load", "slo", "scaling")


class Recipe(Membership):
    name: Label
    kind: Annotated[Literal["training", "serving"], ANY_CASE]
    """What is measured."""
    description: Text | None = None
    """Stored with the rows."""
    cluster: Label
    """One of the site's."""
    model: Label
    """Stored with the rows. For serving, also its name in requests and its tokenizer."""
    framework: LowerCase | None = None
    """Stored with the rows."""
    precision: LowerCase | None = None
    """Like `bf16`. It picks the peak for MFU."""
    gpus: Count | None = None
    """On Kubernetes they are counted from the workload, and a number that disagrees is refused. Elsewhere 0."""
    image: Image | None = None
    timeout: Duration = 3600
    """From the start of work, when a node takes the first pod. For serving it covers start-up and sweep."""
    queue_timeout: Duration = 4 * 3600
    """From the launch to the start of work, and again for a turn at the budget."""
    vars: dict[Text, Any] = {}
    """Names of your own for templates."""
    launch: Launch | None = None
    """Required for training. Left out for an endpoint that is already up, and in a DAG with a launch operator."""
    outputs: Annotated[Location, AfterValidator(_outputs)] | None = None
    """Where else the workload writes: a folder, `gs://` or `pvc://` place. It must hold `{{ name }}`."""
    training: Training = Training()
    """What a trainer's run is measured by."""
    judge: Judge = Judge()
    """What counts as a regression."""
    reproducibility: Reproducibility = Reproducibility()
    """For that campaign."""
    endpoint: Endpoint | None = None
    """The server's URL, as seen inside the cluster. Derived from a graph, or from one Service of one port."""
    served_model: Label | None = None
    """The name in requests, if it is not `model`."""
    api_key: ApiKey | None = None
    """The endpoint's. aiperf gets it on its command line."""
    decode_gpus: PositiveCount | None = None
    """How many of the GPUs decode. Counted for a graph."""
    ready_timeout: Duration | None = None
    """From the start of work to serving; else 30 minutes."""
    load: Load | None = None
    """Required for serving. Each mix of lengths, concurrency and rate is a point."""
    slo: Slo | None = None
    """Upper limits on latencies and errors, and lower ones on rates."""
    scaling: Scaling | None = None
    """The replicas that are expected under `load.phases`. Without it, none are counted."""

    @model_validator(mode="before")
    @classmethod
    def _profiler_as_load(cls, data: Any) -> Any:
        return with_its_load(data)

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        if self.kind == "training":
            for key in (key for key in _SERVING_KEYS if getattr(self, key)):
                raise ValueError(f"`{key}` is for serving, and this recipe's kind is training")
            if self.launch and self.launch.manifests:
                raise ValueError("`launch.manifests` deploys a server; training takes `helm` or `command`")
            if self.launch and self.launch.slurm and not self.launch.command:
                raise ValueError("`launch.slurm` alone starts a server; training takes a `command` too")
            return self
        if self.training != Training():
            raise ValueError("`training` is for training, and this recipe's kind is serving")
        if self.load is None:
            raise ValueError("'load' is required")
        if self.slo and self.slo.at and not any(map(self.slo.at.names, self.load.all_points)):
            raise ValueError("`slo.at` names no point of the load")
        at = self.reproducibility.at or At()
        if self.reproducibility.published and sum(map(at.names, self.load.all_points)) != 1:
            raise ValueError("`reproducibility.at` must name the one point that the published figures are from")
        if "," in self.model_in_requests:
            raise ValueError("aiperf would read a model's name with a comma as two models")
        return self

    @model_validator(mode="after")
    def _can_be_staged(self) -> Self:
        phases = self.load.phases if self.load else []
        if self.scaling and not phases:
            raise ValueError("`scaling` goes with `load.phases`")
        if not self.scaling and any(phase.replicas for phase in phases):
            raise ValueError("a phase expects `replicas`, so give those at the start too: `scaling.replicas`")
        if self.load and self.load.staged_seconds >= self.timeout:
            raise ValueError(f"the phases and their pauses take {self.load.staged_seconds:g}s: raise `timeout`")
        return self

    @property
    def most_gpus(self) -> int:
        return max(self.gpus or 0, (self.scaling and self.scaling.max_gpus) or 0)

    @property
    def model_in_requests(self) -> str:
        return self.served_model or self.model

    @property
    def tries(self) -> int:
        """That its cluster makes by itself."""
        return 1 + (self.launch.slurm.retries if self.launch and self.launch.slurm else 0)

    @property
    def longest_life(self) -> float:
        """From its launch."""
        return self.tries * (self.queue_timeout + self.timeout)

    @property
    def ready_within(self) -> float:
        return min(self.timeout, self.ready_timeout or 1800)
