"""A recipe once its templates are filled: what to launch and what to measure."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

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
from benchwatch.model.kinds import KINDS, KindName
from benchwatch.model.launch import Launch
from benchwatch.model.metrics import BUILT_IN, MetricSpec
from benchwatch.model.profiler import with_its_load
from benchwatch.model.recipe_metrics import Number, RecipeMetrics, check_metrics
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


class Judge(Section):
    min_change: Share = 0.01
    """The smallest slowdown that matters. Raising it also quietens what is open."""
    rerun: bool = True
    """Whether a suspect night is run again."""
    floors: dict[Text, Number] = {}
    """Least values, like `{mfu: 0.45}`. One run below is `suspect` and two are `regressed`, baseline or not."""


class Reproducibility(Section):
    image: Image | None = None
    """Else the recipe's. It is pinned by digest; if no registry shows it, the pods' digests must agree."""
    repeats: Annotated[PositiveCount, Field(ge=2, le=100)] = 5
    """Runs of that image."""
    published: dict[Text, Number] = {}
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


class Recipe(Membership):
    name: Label
    kind: Annotated[KindName, ANY_CASE]
    """What the workload is: a trainer, a server under load, or a job that runs to its end and yields `metrics`."""
    description: Text | None = None
    """Stored with the rows."""
    cluster: Label
    """One of the site's."""
    model: Text = ""
    """The model's name. Only a job may leave it out. For serving it also names the tokenizer and goes in requests."""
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
    metrics: RecipeMetrics = {}
    """Metrics of your own, and settings or limits for built-in ones. A metric that is named here is judged."""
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

    @model_serializer(mode="wrap")
    def _without_unset_additions(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A worker on an earlier version refuses a key that it does not know, even an empty one."""
        return {key: value for key, value in serialize(self).items() if value or key not in ("metrics", "model")}

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        given = [key for key, value in self if value and value != type(self).model_fields[key].default]
        KINDS[self.kind].check(given, self.launch)
        check_metrics(self.metrics, KINDS[self.kind])
        return self

    @model_validator(mode="after")
    def _names_known_metrics(self) -> Self:
        specs = {**BUILT_IN, **self.metric_specs}
        sections = {"judge.floors": self.judge.floors, "reproducibility.published": self.reproducibility.published}
        for key, values in sections.items():
            for name, value in values.items():
                if name not in specs:
                    raise ValueError(f"{key}: unknown metric '{name}'. {suggest(name, specs)}")
                if name in BUILT_IN and value <= 0:
                    raise ValueError(f"{key}.{name}: expected a number above 0, not {value:g}")
                if name == "mfu" and value > 1:
                    raise ValueError(f"{key}: an MFU is a fraction, like 0.45")
        for name in (name for name in self.judge.floors if specs[name].better != "higher"):
            raise ValueError(
                f"judge.floors: a higher {name} is not better, so it has no floor. "
                f"Give it a limit instead, as in `metrics: {{{name}: {{at_most: ...}}}}`."
            )
        for name in (name for name, value in self.reproducibility.published.items() if not value):
            raise ValueError(f"reproducibility.published.{name}: the tolerance is a share of it, so it cannot be 0")
        return self

    @model_validator(mode="after")
    def _suits_its_load(self) -> Self:
        if self.load is None:
            return self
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
    def metric_specs(self) -> dict[str, MetricSpec]:
        """The specs of the metrics that the kind judges by default, and of those that the recipe names."""
        kind = KINDS[self.kind]
        named = {name: each.spec(name) for name, each in self.metrics.items() if each.is_own or name in kind.metrics}
        return kind.default_metrics | named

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
