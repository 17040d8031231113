"""`benchwatch size` and `benchwatch profile`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from typer import Argument, Option

from benchwatch.cli import options
from benchwatch.cli.options import Exit, print_json, tell, write_file

if TYPE_CHECKING:
    from benchwatch.campaigns.sizing import SizeChoice, Sized
    from benchwatch.sizing.layouts import Sizing

Choice = TypeVar("Choice", bound="SizeChoice")
Model = Annotated[str | None, Argument(help="A folder or a Hugging Face name; else what --config deploys.")]
Gpu = Annotated[str | None, Option(help="Like h100.")]
GpuMemory = Annotated[int | None, Option(help="Of one GPU, if its type is not known.")]
Cluster = Annotated[str | None, Option(help="One of the site's, whose nodes are listed if it has any.")]
Isl = Annotated[int | None, Option(help="Input tokens of a request; 4000.")]
Osl = Annotated[int | None, Option(help="Its output tokens; 150.")]
Backend = Annotated[str | None, Option(help="vllm, sglang or trtllm; else --config's, else vllm.")]
Config = Annotated[Path | None, Option(help="Your DynamoGraphDeployment, instead of a shipped one.")]
Image = Annotated[str | None, Option(help="For the frontend and the workers.")]
DynamoVersion = Annotated[str | None, Option(help="In that image, if its tag is no version.")]
ServedName = Annotated[str | None, Option(help="Else the model's own.")]
ClaimName = Annotated[str | None, Option(help="A claim that holds the weights.")]
ClaimMount = Annotated[str | None, Option(help="Else /opt/model-cache.")]
ClaimPath = Annotated[str | None, Option(help="The weights' folder on the claim.")]


def _chosen(form: type[Choice], command: typer.Context) -> Choice:
    """The options are named as the form's keys."""
    from benchwatch.model.validation import validated

    stated = {key: value for key, value in command.params.items() if key in form.model_fields}
    return validated(form, stated, f"benchwatch {command.info_name}", Path.cwd())


def size(
    command: typer.Context,
    model: Model = None,
    gpu: Gpu = None,
    gpu_memory_mib: GpuMemory = None,
    cluster: Cluster = None,
    min_gpus: int | None = None,
    max_gpus: int | None = None,
    gpus_per_node: int | None = None,
    isl: Isl = None,
    osl: Osl = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write each candidate's manifest there.")] = None,
    backend: Backend = None,
    config: Config = None,
    image: Image = None,
    dynamo_version: DynamoVersion = None,
    served_model_name: ServedName = None,
    model_cache_pvc_name: ClaimName = None,
    model_cache_pvc_mount_path: ClaimMount = None,
    model_cache_pvc_path: ClaimPath = None,
    site: options.SiteFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Work out which layouts of a model are worth GPU time. It downloads no weights."""
    from rich.console import Console

    from benchwatch.campaigns.sizing import SizeChoice, sized
    from benchwatch.cli.run_specs import site_for
    from benchwatch.clusters.access import access_outside_airflow
    from benchwatch.report.sizing import print_sizing

    choice = _chosen(SizeChoice, command)
    found = sized(choice, site_for(site) if cluster or site else None, access_outside_airflow)
    sizing = _with_manifests(found, out) if out else found.sizing
    if as_json:
        print_json(sizing.model_dump(mode="json", exclude={"also_plain_tp", "has_latent_cache"}))
        for warning in sizing.warnings:
            tell(f"Warning: {warning}")
    else:
        print_sizing(sizing, choice.isl, choice.osl, Console())


def _with_manifests(found: Sized, folder: Path) -> Sizing:
    """None is written unless all can be made."""
    sizing, deployment = found.sizing, found.deployment
    made = {
        folder / f"{deployment.stem}-{each.layout}.yaml": deployment.manifest(each.layout, sizing.gpus_per_node or 0)
        for each in sizing.candidates
    }
    for file, (text, _) in made.items():
        write_file(file, text, "--out")
    return sizing.with_(
        candidates=[each.with_(manifest=str(file)) for each, file in zip(sizing.candidates, made, strict=True)],
        warnings=[*sizing.warnings, *found.deployment_warnings, *sorted({w for _, own in made.values() for w in own})],
    )


def profile(
    command: typer.Context,
    ttft_ms: Annotated[float, Option(help="The target for the time to the first token.")],
    tpot_ms: Annotated[float, Option(help="The target for the time per output token.")],
    model: Model = None,
    isl: Isl = None,
    osl: Osl = None,
    percentile: Annotated[int | None, Option(help="That the targets are for: 50 or 99; 99.")] = None,
    request_rate: Annotated[float | None, Option(help="Requests a second to find the replicas for.")] = None,
    utilization: Annotated[str | None, Option(help="Of a replica's measured capacity, at that rate; 80%.")] = None,
    gpu_hour_price: Annotated[float | None, Option(help="Else the cluster's.")] = None,
    gpu_hours: Annotated[float | None, Option(help="The most that it may spend.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write the recommended manifest there.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Measure anew what earlier profiles have measured.")] = False,
    max_concurrency: Annotated[int | None, Option(help="For one worker; 2000.")] = None,
    tokenizer: Annotated[str | None, Option(help="A Hugging Face name or a folder; else the model's.")] = None,
    timeout: options.Timeout = None,
    cluster: Cluster = None,
    gpu: Gpu = None,
    gpu_memory_mib: GpuMemory = None,
    min_gpus: int | None = None,
    max_gpus: int | None = None,
    gpus_per_node: int | None = None,
    backend: Backend = None,
    config: Config = None,
    image: Image = None,
    dynamo_version: DynamoVersion = None,
    served_model_name: ServedName = None,
    model_cache_pvc_name: ClaimName = None,
    model_cache_pvc_mount_path: ClaimMount = None,
    model_cache_pvc_path: ClaimPath = None,
    site: options.SiteFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Deploy a model's layouts, and recommend the cheapest that meets the targets. Run it again to resume."""
    from rich.console import Console

    from benchwatch.campaigns.inline_runner import in_rounds
    from benchwatch.campaigns.profile import Profile, ProfileChoice
    from benchwatch.cli.run_specs import request_for, site_for
    from benchwatch.clusters.access import access_outside_airflow
    from benchwatch.report.sizing import print_profile

    campaign = Profile(site_for(site), _chosen(ProfileChoice, command), access_outside_airflow)
    for warning in campaign.warnings:
        tell(f"Warning: {warning}")
    if out:  # Before any GPU is asked for.
        write_file(out, "", "--out", mode="a")
    outcome = in_rounds("profile", lambda number: campaign.next(request_for(campaign="profile"), number))
    if out and outcome.roles:
        write_file(out, campaign.manifest(outcome.roles), "--out")
        outcome = outcome.with_(manifest=str(out))
    print_json(outcome.model_dump(mode="json")) if as_json else print_profile(outcome, Console())
    raise typer.Exit(Exit.FINE if outcome.roles else Exit.REGRESSION if outcome.outcome == "missed" else Exit.FAILED)
