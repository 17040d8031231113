"""`benchwatch size`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchwatch.cli import options
from benchwatch.model.errors import InputError

if TYPE_CHECKING:
    from benchwatch.recipes.dynamo.editing import Claim, Served
    from benchwatch.sizing.layouts import Sizing
    from benchwatch.sizing.manifests import Deployment

_MOST = 100_000
_MOUNT_PATH = "/opt/model-cache"


def size(
    model: Annotated[str | None, Argument(help="A folder or a Hugging Face name; else what --config deploys.")] = None,
    gpu: Annotated[str | None, Option(help="Like h100.")] = None,
    gpu_memory_mib: Annotated[int | None, Option(min=1024, help="Of one GPU, if its type is not known.")] = None,
    cluster: Annotated[str | None, Option(help="One of the site's, whose nodes are listed if it has any.")] = None,
    min_gpus: Annotated[int | None, Option(min=1, max=_MOST)] = None,
    max_gpus: Annotated[int | None, Option(min=1, max=_MOST)] = None,
    gpus_per_node: Annotated[int | None, Option(min=1, max=_MOST)] = None,
    isl: Annotated[int, Option(min=1, help="Input tokens of a request.")] = 4000,
    osl: Annotated[int, Option(min=1, help="Its output tokens.")] = 150,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write each candidate's manifest there.")] = None,
    backend: Annotated[str | None, Option(help="vllm, sglang or trtllm; else --config's, else vllm.")] = None,
    config: Annotated[Path | None, Option(help="Your DynamoGraphDeployment, instead of a shipped one.")] = None,
    image: Annotated[str | None, Option(help="For the frontend and the workers.")] = None,
    dynamo_version: Annotated[str | None, Option(help="In that image, if its tag is no version.")] = None,
    served_model_name: Annotated[str | None, Option(help="Else the model's own.")] = None,
    model_cache_pvc_name: Annotated[str | None, Option(help="A claim that holds the weights.")] = None,
    model_cache_pvc_mount_path: Annotated[str | None, Option(help=f"Else {_MOUNT_PATH}.")] = None,
    model_cache_pvc_path: Annotated[str | None, Option(help="The weights' folder on the claim.")] = None,
    site: options.SiteFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Work out which layouts of a model are worth GPU time. It downloads no weights."""
    from rich.console import Console

    from benchwatch.campaigns.hardware import hardware_for
    from benchwatch.cli.orders import site_for
    from benchwatch.recipes.dynamo.editing import model_of
    from benchwatch.report.sizing import print_sizing
    from benchwatch.sizing import layouts
    from benchwatch.sizing.facts import facts_of
    from benchwatch.sizing.gpus import Gpus
    from benchwatch.sizing.manifests import Deployment, graph_in, read_template
    from benchwatch.sizing.sources import read_source

    if dynamo_version and not re.fullmatch(r"\d+\.\d+\.\d+", dynamo_version):
        raise InputError(f"--dynamo-version: '{dynamo_version}' is not like 1.3.1")
    claim = _claim(model_cache_pvc_name, model_cache_pvc_mount_path, model_cache_pvc_path)
    template = read_template(config, backend and backend.lower())
    served = model_of(graph_in(template)) if config and not model else None
    source = read_source(model or _where_its_config_is(served))
    own_site = site_for(site) if cluster or site else None
    if own_site and not cluster and len(own_site.clusters) > 1 and not gpu:
        raise InputError(f"Name one of the site's clusters with --cluster: {', '.join(own_site.clusters)}")
    cluster = cluster or (next(iter(own_site.clusters)) if own_site and len(own_site.clusters) == 1 else None)
    named = (cluster, own_site.cluster(cluster, "--cluster")) if own_site and cluster else None
    gpus, warnings = hardware_for(Gpus(gpu=gpu, gpu_memory_mib=gpu_memory_mib, gpus_per_node=gpus_per_node), named)
    sizing = layouts.size(facts_of(source), gpus, min_gpus, max_gpus, isl + osl)
    if out:
        name = served_model_name or (served and served.name) or source.name
        weights = claim or (served.weights if served else str(source.folder or source.name))
        if source.folder and not (claim or served):
            warnings.append(f"the manifests expect the weights at {weights} in the pods; see --model-cache-pvc-name")
        keeps_its_weights = weights == name or (served and served.name == name and not claim)
        deployment = Deployment(template, name, None if keeps_its_weights else weights, image, dynamo_version)
        sizing = _with_manifests(sizing, deployment, out)
    sizing = sizing.with_(warnings=[*warnings, *sizing.warnings])
    if as_json:
        options.print_json(sizing.model_dump(mode="json", exclude={"also_plain_tp", "has_latent_cache"}))
        for warning in sizing.warnings:
            options.tell(f"Warning: {warning}")
    else:
        print_sizing(sizing, isl, osl, Console())


def _claim(name: str | None, mount_path: str | None, sub_path: str | None) -> Claim | None:
    from benchwatch.recipes.dynamo.editing import Claim

    if not name and (mount_path or sub_path):
        raise InputError("--model-cache-pvc-mount-path and --model-cache-pvc-path go with --model-cache-pvc-name")
    if name and not re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", name):
        raise InputError(f"--model-cache-pvc-name: '{name}' cannot be the name of a claim")
    if mount_path and not mount_path.startswith("/"):
        raise InputError(f"--model-cache-pvc-mount-path: '{mount_path}' must start with /")
    return Claim(name, mount_path or _MOUNT_PATH, sub_path or "") if name else None


def _where_its_config_is(served: Served | None) -> str:
    if served is None:
        raise InputError("Name a MODEL, or give a --config that deploys one.")
    if not served.weights.startswith(("/", ".")) or Path(served.weights).is_dir():
        return served.weights
    if served.name is None:
        raise InputError(
            f"--config loads {served.weights}, which is no folder here, and names no model. Name the MODEL."
        )
    return served.name


def _with_manifests(sizing: Sizing, deployment: Deployment, folder: Path) -> Sizing:
    """None is written unless all can be made."""
    from benchwatch.model.names import slug

    stem, per_node = slug(deployment.model.rpartition("/")[2], 100), sizing.gpus_per_node or 0
    made = {
        folder / f"{stem}-{each.layout}.yaml": deployment.manifest(each.layout, per_node) for each in sizing.candidates
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, (text, _) in made.items():
            file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"--out: {error.filename} cannot be written: {error.strerror}") from None
    warnings = {
        each.replace("set launch.dynamo_version", "give --dynamo-version") for _, own in made.values() for each in own
    }
    return sizing.with_(
        candidates=[each.with_(manifest=str(file)) for each, file in zip(sizing.candidates, made, strict=True)],
        warnings=[*sizing.warnings, *sorted(warnings)],
    )
