"""The site file: clusters and stores."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from benchwatch.model.errors import InputError, suggest
from benchwatch.model.fields import (
    Image,
    Label,
    Location,
    LowerCase,
    OneOrMany,
    PositiveCount,
    PositiveNumber,
    Section,
    Text,
    anchored_if_a_path,
)
from benchwatch.model.serving import SecretKey

ANY_PRECISION = "any"


def _by_precision(peak: Any) -> Any:
    return peak if isinstance(peak, dict) else {ANY_PRECISION: peak}


class Aiperf(Section):
    command: Annotated[OneOrMany[Annotated[Text, BeforeValidator(anchored_if_a_path)]], Field(min_length=1)] = [
        "aiperf"
    ]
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
    gpus_per_node: PositiveCount | None = None
    peak_tflops: Annotated[dict[LowerCase, PositiveNumber], BeforeValidator(_by_precision)] = {}
    gpu_budget: PositiveCount | None = None
    gpu_hour_price: PositiveNumber | None = None
    aiperf: Aiperf = Field(default_factory=Aiperf)


class LocalCluster(Hardware):
    kind: Literal["local"] = "local"
    workdir: Location = "var/work"


class KubernetesCluster(Hardware):
    kind: Literal["kubernetes"] = "kubernetes"
    conn_id: Label | None = None
    context: Label | None = None
    namespace: Annotated[Text, Field(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")] = "default"
    queue: Label | None = None
    helper_image: Image = "busybox:1.37"


class SlurmCluster(Hardware):
    kind: Literal["slurm"] = "slurm"
    account: Label | None = None
    partition: Label | None = None
    workdir: Label | None = None


Cluster = Annotated[LocalCluster | KubernetesCluster | SlurmCluster, Field(discriminator="kind")]


def _artifact_store(location: str) -> str:
    if "://" in location and not re.fullmatch(r"gs://[a-z0-9][\w.-]+(/.*)?", location):
        raise ValueError(f"'{location}' is neither a folder nor like gs://bucket/prefix")
    return location.rstrip("/") or "/"


def _result_store(location: str) -> str:
    if "://" in location and not re.fullmatch(r"bigquery://[a-z0-9.:-]+/\w+/?", location, re.ASCII):
        raise ValueError(f"'{location}' is neither a SQLite file nor like bigquery://project/dataset")
    return location.rstrip("/")


ArtifactLocation = Annotated[Location, AfterValidator(_artifact_store)]
ResultLocation = Annotated[Location, AfterValidator(_result_store)]


class Site(Section):
    recipes: Location = "recipes"
    artifacts: ArtifactLocation = "var/artifacts"
    results: ResultLocation = "var/results.db"
    clusters: dict[Label, Cluster] = {}

    @model_validator(mode="after")
    def _has_a_cluster(self) -> Self:
        if not self.clusters:
            raise ValueError("'clusters' is required; the least is clusters: {local: {kind: local}}")
        return self

    def cluster(self, name: str, named_in: object) -> Cluster:
        if name not in self.clusters:
            raise InputError(f"{named_in}: the site has no cluster '{name}'. {suggest(name, self.clusters)}")
        return self.clusters[name]
