"""`benchwatch slurm`, which takes the flags of Dynamo's submit script."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from benchwatch.cli import options

_Number = int | None


def slurm(
    context: Context,
    account: Annotated[str, Option(help="The Slurm account.")],
    model_dir: Annotated[str, Option(help="The weights, on the cluster; /model in the container.")],
    config_dir: Annotated[str, Option(help="On the cluster; /configs in the container.")],
    container_image: Annotated[str, Option(help="A registry's image, or a .sqsh file.")],
    job_name: str = "dynamo_setup",
    time_limit: str = "04:00:00",
    partition: Annotated[str | None, Option(help="The cluster's, else batch.")] = None,
    gpus_per_node: Annotated[_Number, Option(help="The cluster's, else 8.")] = None,
    network_interface: Annotated[str | None, Option(help="The cluster's, else eth3.")] = None,
    prefill_nodes: _Number = None,
    decode_nodes: _Number = None,
    prefill_workers: _Number = None,
    decode_workers: _Number = None,
    agg_nodes: _Number = None,
    agg_workers: _Number = None,
    gpu_type: Annotated[str | None, Option(help="A folder of the scripts; else the first.")] = None,
    script_variant: str = "default",
    scripts_dir: Annotated[str | None, Option(help="Your engine scripts, on this machine; else benchwatch's.")] = None,
    enable_multiple_frontends: Annotated[bool, Option("--enable-multiple-frontends", help="Behind nginx.")] = False,
    num_additional_frontends: Annotated[int, Option(help="Beyond the first.")] = 0,
    use_init_location: Annotated[bool, Option("--use-init-location", help="Start from expert locations.")] = False,
    profiler: Annotated[
        str | None, Option(help="Like 'type=vllm; isl=8192; osl=1024; concurrencies=16x2048; req-rate=inf'.")
    ] = None,
    extra_slurm_args: Annotated[list[str] | None, Option(help="For sbatch, without the dashes. Repeatable.")] = None,
    retries: Annotated[int, Option(help="Further tries, if the ones before fail.")] = 0,
    disable_config_dump: Annotated[bool, Option("--disable-config-dump")] = False,
    run_in_ci: Annotated[bool, Option("--run-in-ci", help="NATS, etcd and Dynamo come from --config-dir.")] = False,
    served_model_name: Annotated[str, Option(help="What the engine script serves.")] = "deepseek-ai/DeepSeek-R1",
    no_container: Annotated[bool, Option("--no-container", help="For a cluster without pyxis.")] = False,
    cluster: Annotated[str | None, Option(help="One of the site's; else this machine and folder.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the script.")] = False,
    wait: Annotated[bool, Option("--wait", help="Follow it, and print its results. Ctrl-C cancels it.")] = False,
    site: options.SiteFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Submit a Dynamo server to Slurm, aggregated or disaggregated, and put it under load."""
    from benchwatch.cli.slurm_flags import carry_out

    flags: dict[str, Any] = {**context.params, "site": site and Path(site)}
    carry_out(flags)
