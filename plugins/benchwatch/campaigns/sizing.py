"""Turns the user's sizing options into a model's candidate layouts, and a deployment to apply them to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from benchwatch.campaigns.hardware import Reach, hardware_for
from benchwatch.model.errors import InputError
from benchwatch.model.fields import Image, Label, Location, LowerCase, PositiveCount, Section, Text
from benchwatch.model.site import Site
from benchwatch.recipes.dynamo.editing import Claim, Served, model_of
from benchwatch.sizing import layouts
from benchwatch.sizing.facts import facts_of
from benchwatch.sizing.gpus import Gpus
from benchwatch.sizing.manifests import Deployment, graph_in, read_template
from benchwatch.sizing.sources import Source, read_source

_MOUNT_PATH = "/opt/model-cache"
GpuCount = Annotated[PositiveCount, Field(le=100_000)]


class SizeChoice(Section):
    """The options of `benchwatch size`."""

    model: Label | None = None
    cluster: Label | None = None
    gpu: Label | None = None
    gpu_memory_mib: Annotated[PositiveCount, Field(ge=1024)] | None = None
    min_gpus: GpuCount | None = None
    max_gpus: GpuCount | None = None
    gpus_per_node: GpuCount | None = None
    isl: PositiveCount = 4000
    osl: PositiveCount = 150
    backend: LowerCase | None = None
    config: Location | None = None
    image: Image | None = None
    dynamo_version: Annotated[Text, Field(pattern=r"^\d+\.\d+\.\d+$")] | None = None
    served_model_name: Label | None = None
    model_cache_pvc_name: Annotated[Text, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")] | None = None
    model_cache_pvc_mount_path: Annotated[Text, Field(pattern=r"^/")] | None = None
    model_cache_pvc_path: Text | None = None

    @model_validator(mode="after")
    def _names_its_claim(self) -> Self:
        if not self.model_cache_pvc_name and (self.model_cache_pvc_mount_path or self.model_cache_pvc_path):
            raise ValueError("--model-cache-pvc-mount-path and --model-cache-pvc-path go with --model-cache-pvc-name")
        return self

    @property
    def claim(self) -> Claim | None:
        name, mount_path = self.model_cache_pvc_name, self.model_cache_pvc_mount_path or _MOUNT_PATH
        return Claim(name, mount_path, self.model_cache_pvc_path or "") if name else None

    def cluster_in(self, site: Site) -> str | None:
        """Return the cluster that was named, or else the site's only one. With several, `--gpu` may stand in."""
        if not self.cluster and len(site.clusters) > 1 and not self.gpu:
            raise InputError(f"Name one of the site's clusters with --cluster: {', '.join(site.clusters)}")
        return self.cluster or (next(iter(site.clusters)) if len(site.clusters) == 1 else None)


@dataclass(frozen=True)
class Sized:
    sizing: layouts.Sizing
    source: Source
    deployment: Deployment
    deployment_warnings: list[str]


def sized(choice: SizeChoice, site: Site | None, reach: Reach) -> Sized:
    """Read the model and the GPUs that `choice` names, and return the layouts that fit."""
    template = read_template(Path(choice.config) if choice.config else None, choice.backend)
    served = model_of(graph_in(template)) if choice.config and not choice.model else None
    source = read_source(choice.model or _where_its_config_is(served))
    cluster = site and choice.cluster_in(site)
    given = Gpus(gpu=choice.gpu, gpu_memory_mib=choice.gpu_memory_mib, gpus_per_node=choice.gpus_per_node)
    named = (cluster, site.cluster(cluster, "--cluster")) if site and cluster else None
    gpus, warnings = hardware_for(given, named, reach)
    sizing = layouts.size(facts_of(source), gpus, choice.min_gpus, choice.max_gpus, choice.isl + choice.osl)

    name, claim = choice.served_model_name or (served and served.name) or source.name, choice.claim
    weights = claim or (served.weights if served else str(source.folder or source.name))
    keeps_its_weights = weights == name or (served and served.name == name and not claim)
    misplaced = f"the manifests expect the weights at {weights} inside the pods; see --model-cache-pvc-name"
    return Sized(
        sizing.with_(warnings=[*warnings, *sizing.warnings]),
        source,
        Deployment(template, name, None if keeps_its_weights else weights, choice.image, choice.dynamo_version),
        [misplaced] if source.folder and not (claim or served) else [],
    )


def _where_its_config_is(served: Served | None) -> str:
    """Return the folder or Hugging Face name from which to read the config.json of a deployment's model."""
    if served is None:
        raise InputError("Name a MODEL, or give a --config that deploys one.")
    if not served.weights.startswith(("/", ".")) or Path(served.weights).is_dir():
        return served.weights
    if served.name is None:
        raise InputError(
            f"--config loads {served.weights}, which is not a local folder, and names no model. Name the MODEL."
        )
    return served.name
