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
    written_as,
)
from benchwatch.model.notify import Notify
from benchwatch.model.serving import SecretKey
from benchwatch.model.slurm import ClusterPath, OneLine, SbatchOptions

ANY_PRECISION = "any"
NEVER = "never"


def _by_precision(peak: Any) -> Any:
    return peak if isinstance(peak, dict) else {ANY_PRECISION: peak}


Program = Annotated[OneOrMany[Annotated[Text, BeforeValidator(anchored_if_a_path)]], Field(min_length=1)]


class GenaiPerf(Section):
    command: Program = ["genai-perf"]
    """The program, here or in the image."""
    image: Image = "nvcr.io/nvidia/tritonserver:25.08-py3-sdk"
    """It needs `python3` too."""


class Aiperf(Section):
    command: Program = ["aiperf"]
    """The program, here or in the image. Locally, give it an environment of its own."""
    image: Image = "nvcr.io/nvidia/ai-dynamo/aiperf:0.12.0"
    """It needs `python3` too, and runs as user 1000. Nothing is installed at run time."""
    pull_secret: Label | None = None
    """A Secret's name."""
    huggingface_secret: SecretKey | None = None
    """A token, for gated tokenizers."""
    model_cache_claim: Label | None = None
    """A claim that becomes `HF_HOME`."""
    resources: dict[Text, Any] = {}
    """Else requests that grow with the load, and no limits."""
    node_selector: dict[Text, Text] = {}
    """Where the probe and the sweep run."""
    tolerations: OneOrMany[dict[Text, Any]] = []
    """Of the probe and the sweep."""
    wide_port_range: bool = False
    """Allows local ports from 1024, for more than about 28,000 connections."""


class Hardware(Section):
    gpu: LowerCase | None = None
    """Like `h100`. Without a known one or `peak_tflops` there is no MFU."""
    gpu_memory_mib: PositiveCount | None = None
    """Of one GPU, for sizing, if its type is not a known one."""
    gpus_per_node: PositiveCount | None = None
    """A trainer on several nodes that does not fill them is refused."""
    peak_tflops: Annotated[
        dict[LowerCase, PositiveNumber],
        BeforeValidator(_by_precision),
        written_as("mapping or number", "object", "number"),
    ] = {}
    """Dense peak of one GPU, like `{bf16: 2450, fp8: 4900}`. A single number is used for every precision."""
    gpu_budget: PositiveCount | None = None
    """The most GPUs that live runs hold together."""
    gpu_hour_price: PositiveNumber | None = None
    """Gives serving rows and profiles a cost, in that currency."""
    aiperf: Aiperf = Field(default_factory=Aiperf)
    """How the probe and aiperf run."""
    genai_perf: GenaiPerf = Field(default_factory=GenaiPerf)
    """For recipes that choose that generator. Its other keys are aiperf's."""

    def generator(self, name: str) -> Aiperf:
        """genai-perf runs as aiperf does, but for its command and image."""
        return self.aiperf.model_copy(update=dict(self.genai_perf)) if name == "genai-perf" else self.aiperf


class LocalCluster(Hardware):
    kind: Literal["local"] = "local"
    """Processes on this machine. Its keys up to `genai_perf` are those of every kind."""
    workdir: Location = "var/work"
    """Running jobs' state. Trainers, sweeps and servers with `gpus` that share it take turns."""


GoogleName = Annotated[Text, Field(pattern=r"^[a-z0-9][a-z0-9.:-]*$")]


class Gke(Section):
    project: GoogleName
    """Its id."""
    location: GoogleName
    """A region or zone."""
    name: GoogleName
    """Of the cluster."""


class KubernetesCluster(Hardware):
    kind: Literal["kubernetes"] = "kubernetes"
    """Reached with `helm`, `kubectl` and its API."""
    gke: Gke | None = None
    """Reached with application default credentials. `conn_id` and `context` outrank it."""
    conn_id: Label | None = None
    """The Airflow connection that reaches it."""
    context: Label | None = None
    """The kubeconfig context that the command line uses, and Airflow too if there is no `conn_id`."""
    namespace: Namespace = "default"
    """Whatever the connection or context says."""
    queue: Label | None = None
    """A Kueue LocalQueue, for recipes to pass on as `{{ queue }}`."""
    helper_image: Image = "busybox:1.37"
    """Reads volume claims. It needs `sh`, `find`, `stat`, `head` and `sha256sum`."""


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
    """Reached over SSH, or with neither `ssh` nor `conn_id` by Slurm's commands on this machine."""
    workdir: Annotated[ClusterPath, AfterValidator(_workdir)]
    """A folder that the login and compute nodes share. benchwatch's machine need not see it."""
    conn_id: Label | None = None
    """An Airflow SSH connection, which outranks `ssh` there."""
    ssh: Annotated[Text, AfterValidator(_destination)] | None = None
    """`user@host`, `user@host:port` or a host of your ssh configuration. The login must ask nothing."""
    ssh_config: Location | None = None
    """A file instead of `~/.ssh/config`."""
    account: OneLine | None = None
    """Else Slurm's default."""
    partition: OneLine | None = None
    """Else Slurm's default."""
    slurm_args: SbatchOptions = []
    """sbatch's long options for every job, without the dashes."""
    containers: bool = True
    """False for a cluster without pyxis."""
    network_interface: OneLine | None = None
    """On which a server's nodes find each other; else by their names."""
    poll: Duration = 10
    """How often it is asked about jobs."""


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
    schedule: Schedule = Field("0 3 * * *", validate_default=False)
    """A cron line in UTC, or `never`."""
    finish_by: Annotated[dt.time, BeforeValidator(_time_of_day)] | None = None
    """A time of day in UTC. A run that would end later is not started."""
    gpu_hours: PositiveNumber | None = None
    """The most that a night may take."""


class Weekly(Section):
    schedule: Schedule = Field("0 12 * * 6", validate_default=False)
    """A cron line in UTC, or `never`."""


class Janitor(Section):
    schedule: Schedule = Field("*/15 * * * *", validate_default=False)
    """A cron line in UTC, or `never`."""
    keep_files: Duration = 7 * 86400
    """How long a run's files stay on a volume claim or a Slurm cluster."""


class RecipeRepository(Section):
    """Framework configs that are named after what they measure. All but `path` and `only` goes into their recipes."""

    path: Location
    """The repository's checkout."""
    only: OneOrMany[Label] = ["*"]
    """Globs of the names that this entry takes."""
    # As written, since a recipe's templates are filled later, and its paths start at the file that names them.
    cluster: Any
    """As in a recipe. Templates have `hardware` and `framework` too."""
    chart: Any
    """As in `launch.helm`."""
    image: Any
    """As in a recipe."""
    bucket: Any = None
    """As in `launch.helm`."""
    source: Any = None
    """As in `launch.helm`."""
    launcher: Any = None
    """As in `launch.helm`."""
    defaults: dict[Any, Any] = {}
    """Further recipe keys for each of them."""


class Site(Section):
    recipes: Location = "recipes"
    """A folder, searched at any depth."""
    recipe_repositories: OneOrMany[RecipeRepository] = []
    """Of MaxText and NeMo configs, each of which becomes a nightly recipe."""
    profiles: Annotated[Text, AfterValidator(_in_a_bucket)] | None = None
    """`gs://bucket/prefix`. Profiles in Cloud Storage are copied to `<run id>/plugins/profile/` there, for XProf."""
    artifacts: ArtifactLocation = "var/artifacts"
    """A folder, or `gs://bucket/prefix`."""
    results: ResultLocation = "var/results.db"
    """A SQLite file on a local disk, or `bigquery://project/dataset`."""
    clusters: dict[Label, Cluster] = {}
    """By name; at least one."""
    nightly: Nightly = Field(default_factory=Nightly)
    """Its schedule and limits."""
    reproducibility: Weekly = Field(default_factory=Weekly)
    """Its schedule."""
    janitor: Janitor = Field(default_factory=Janitor)
    """Its schedule, and what it keeps."""
    notify: Notify = Field(default_factory=Notify)
    """Who is told."""
    insecure_registries: OneOrMany[Label] = []
    """Those, as `host:port`, that speak plain HTTP. Loopback ones need no entry."""

    @model_validator(mode="after")
    def _has_a_cluster(self) -> Self:
        if not self.clusters:
            raise ValueError("'clusters' is required; the least is clusters: {local: {kind: local}}")
        return self

    def cluster(self, name: str, named_in: object) -> Cluster:
        if name not in self.clusters:
            raise InputError(f"{named_in}: the site has no cluster '{name}'. {suggest(name, self.clusters)}")
        return self.clusters[name]
