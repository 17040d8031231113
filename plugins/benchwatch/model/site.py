"""The site file: clusters, stores, schedules and who is told."""

import datetime as dt
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from benchwatch.model.errors import InputError, suggest
from benchwatch.model.fields import (
    Duration,
    Image,
    Label,
    Location,
    LowerCase,
    Namespace,
    OneOrMany,
    PositiveCount,
    PositiveNumber,
    Section,
    Text,
    anchored_if_a_path,
)
from benchwatch.model.serving import SecretKey
from benchwatch.model.slurm import ClusterPath, OneLine, SbatchOptions

ANY_PRECISION = "any"
NEVER = "never"


def _by_precision(peak: Any) -> Any:
    return peak if isinstance(peak, dict) else {ANY_PRECISION: peak}


Program = Annotated[OneOrMany[Annotated[Text, BeforeValidator(anchored_if_a_path)]], Field(min_length=1)]


class GenaiPerf(Section):
    command: Program = ["genai-perf"]
    image: Image = "nvcr.io/nvidia/tritonserver:25.08-py3-sdk"


class Aiperf(Section):
    command: Program = ["aiperf"]
    image: Image = "nvcr.io/nvidia/ai-dynamo/aiperf:0.12.0"
    pull_secret: Label | None = None
    huggingface_secret: SecretKey | None = None
    model_cache_claim: Label | None = None
    resources: dict[Text, Any] = {}
    node_selector: dict[Text, Text] = {}
    tolerations: OneOrMany[dict[Text, Any]] = []
    wide_port_range: bool = False


class Hardware(Section):
    gpu: LowerCase | None = None
    gpu_memory_mib: PositiveCount | None = None
    gpus_per_node: PositiveCount | None = None
    peak_tflops: Annotated[dict[LowerCase, PositiveNumber], BeforeValidator(_by_precision)] = {}
    gpu_budget: PositiveCount | None = None
    gpu_hour_price: PositiveNumber | None = None
    aiperf: Aiperf = Field(default_factory=Aiperf)
    genai_perf: GenaiPerf = Field(default_factory=GenaiPerf)

    def generator(self, name: str) -> Aiperf:
        """genai-perf runs as aiperf does, but for its command and image."""
        return self.aiperf.model_copy(update=dict(self.genai_perf)) if name == "genai-perf" else self.aiperf


class LocalCluster(Hardware):
    kind: Literal["local"] = "local"
    workdir: Location = "var/work"


GoogleName = Annotated[Text, Field(pattern=r"^[a-z0-9][a-z0-9.:-]*$")]


class Gke(Section):
    project: GoogleName
    location: GoogleName
    name: GoogleName


class KubernetesCluster(Hardware):
    kind: Literal["kubernetes"] = "kubernetes"
    gke: Gke | None = None
    conn_id: Label | None = None
    context: Label | None = None
    namespace: Namespace = "default"
    queue: Label | None = None
    helper_image: Image = "busybox:1.37"


def _workdir(path: str) -> str:
    if re.search(r"[%\\]", path):
        raise ValueError(f"'{path}' holds % or a backslash, which Slurm would read in the names of its log files")
    return path


def _destination(text: str) -> str:
    if not re.fullmatch(r"(\w[\w.@+-]*@)?\w[\w.-]*(:\d{1,5})?", text := text.strip().removeprefix("ssh://")):
        raise ValueError(f"'{text}' is not like user@host, user@host:2222, or a host of your ssh configuration")
    return text


class SlurmCluster(Hardware):
    kind: Literal["slurm"] = "slurm"
    workdir: Annotated[ClusterPath, AfterValidator(_workdir)]
    conn_id: Label | None = None
    ssh: Annotated[Text, AfterValidator(_destination)] | None = None
    ssh_config: Location | None = None
    account: OneLine | None = None
    partition: OneLine | None = None
    slurm_args: SbatchOptions = []
    containers: bool = True
    network_interface: OneLine | None = None
    poll: Duration = 10


Cluster = Annotated[LocalCluster | KubernetesCluster | SlurmCluster, Field(discriminator="kind")]


def _artifact_store(location: str) -> str:
    if "://" in location and not re.fullmatch(r"gs://[a-z0-9][\w.-]+(/.*)?", location):
        raise ValueError(f"'{location}' is neither a folder nor like gs://bucket/prefix")
    return location.rstrip("/") or "/"


def _result_store(location: str) -> str:
    if "://" in location and not re.fullmatch(r"bigquery://[a-z0-9.:-]+/\w+/?", location, re.ASCII):
        raise ValueError(f"'{location}' is neither a SQLite file nor like bigquery://project/dataset")
    return location.rstrip("/")


def _in_a_bucket(location: str) -> str:
    if not re.fullmatch(r"gs://[a-z0-9][\w.-]+(/.*)?", location):
        raise ValueError(f"'{location}' is not like gs://bucket/prefix")
    return location.rstrip("/")


ArtifactLocation = Annotated[Location, AfterValidator(_artifact_store)]
ResultLocation = Annotated[Location, AfterValidator(_result_store)]


def _schedule(text: str) -> str:
    from croniter import croniter

    if text != NEVER and not croniter.is_valid(text):
        raise ValueError(f"'{text}' is neither a cron line like \"0 3 * * *\" nor '{NEVER}'")
    return text


def _time_of_day(value: Any) -> Any:
    written = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", str(value))
    if not written:
        raise ValueError(f"'{value}' is not a time of day in UTC, like 07:30")
    return dt.time(int(written[1]), int(written[2]))


Schedule = Annotated[LowerCase, AfterValidator(_schedule)]


class Nightly(Section):
    schedule: Schedule = "0 3 * * *"
    finish_by: Annotated[dt.time, BeforeValidator(_time_of_day)] | None = None
    gpu_hours: PositiveNumber | None = None


class Weekly(Section):
    schedule: Schedule = "0 12 * * 6"


class Janitor(Section):
    schedule: Schedule = "*/15 * * * *"
    keep_files: Duration = 7 * 86400


class RecipeRepository(Section):
    """Framework configs that are named after what they measure. All but `path` and `only` goes into their recipes."""

    path: Location
    only: OneOrMany[Label] = ["*"]
    # As written, since a recipe's templates are filled later, and its paths start at the file that names them.
    cluster: Any
    chart: Any
    image: Any
    bucket: Any = None
    source: Any = None
    launcher: Any = None
    defaults: dict[Any, Any] = {}


class Slack(Section):
    conn_id: Label = "slack_default"


class Email(Section):
    conn_id: Label = "smtp_default"
    to: Annotated[OneOrMany[Annotated[Text, Field(pattern=r"^[^@\s,;]+@[^@\s,;]+$")]], Field(min_length=1)]
    sender: Label | None = None


class Notify(Section):
    slack: Slack | None = None
    email: Email | None = None


class Site(Section):
    recipes: Location = "recipes"
    recipe_repositories: OneOrMany[RecipeRepository] = []
    profiles: Annotated[Text, AfterValidator(_in_a_bucket)] | None = None
    artifacts: ArtifactLocation = "var/artifacts"
    results: ResultLocation = "var/results.db"
    clusters: dict[Label, Cluster] = {}
    nightly: Nightly = Field(default_factory=Nightly)
    reproducibility: Weekly = Field(default_factory=Weekly)
    janitor: Janitor = Field(default_factory=Janitor)
    notify: Notify = Field(default_factory=Notify)
    insecure_registries: OneOrMany[Label] = []

    @model_validator(mode="after")
    def _has_a_cluster(self) -> Self:
        if not self.clusters:
            raise ValueError("'clusters' is required; the least is clusters: {local: {kind: local}}")
        return self

    def cluster(self, name: str, named_in: object) -> Cluster:
        if name not in self.clusters:
            raise InputError(f"{named_in}: the site has no cluster '{name}'. {suggest(name, self.clusters)}")
        return self.clusters[name]
