"""`benchwatch slurm`, which takes the flags of Dynamo's submit script."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from benchwatch.cli import options

_Number = int | None


def slurm(
    context: Context,
    account: Annotated[str, Option(help="The Slurm account.")],
    model_dir: Annotated[str, Option(help="The weights' folder on the cluster. It is mounted at /model.")],
    config_dir: Annotated[str, Option(help="The configs' folder on the cluster. It is mounted at /configs.")],
    container_image: Annotated[str, Option(help="An image in a registry, or a .sqsh file.")],
    job_name: Annotated[str, Option(help="The Slurm job's name.")] = "dynamo_setup",
    time_limit: Annotated[str, Option(help="The job's time limit, in Slurm's format.")] = "04:00:00",
    partition: Annotated[str | None, Option(help="The Slurm partition. Defaults to the cluster's, or batch.")] = None,
    gpus_per_node: Annotated[
        _Number, Option(help="The GPUs of one node. Defaults to the cluster's number, or 8.")
    ] = None,
    network_interface: Annotated[
        str | None, Option(help="The nodes' network interface. Defaults to the cluster's, or eth3.")
    ] = None,
    prefill_nodes: Annotated[_Number, Option(help="How many nodes do prefill in a disaggregated server.")] = None,
    decode_nodes: Annotated[_Number, Option(help="How many nodes do decode in a disaggregated server.")] = None,
    prefill_workers: Annotated[_Number, Option(help="How many workers the prefill nodes are divided among.")] = None,
    decode_workers: Annotated[_Number, Option(help="How many workers the decode nodes are divided among.")] = None,
    agg_nodes: Annotated[_Number, Option(help="How many nodes an aggregated server has.")] = None,
    agg_workers: Annotated[_Number, Option(help="How many workers the aggregated nodes are divided among.")] = None,
    gpu_type: Annotated[
        str | None, Option(help="Which GPU type's engine scripts to use. Defaults to the first by name.")
    ] = None,
    script_variant: Annotated[str, Option(help="Which of those engine scripts to run, without .sh.")] = "default",
    scripts_dir: Annotated[
        str | None, Option(help="A local folder of engine scripts to use instead of the built-in ones.")
    ] = None,
    enable_multiple_frontends: Annotated[
        bool, Option("--enable-multiple-frontends", help="Run the frontends behind nginx.")
    ] = False,
    num_additional_frontends: Annotated[int, Option(help="How many frontends to run besides the first.")] = 0,
    use_init_location: Annotated[
        bool, Option("--use-init-location", help="Load initial expert locations from --config-dir.")
    ] = False,
    profiler: Annotated[
        str | None,
        Option(help="The load to send, like 'type=vllm; isl=8192; osl=1024; concurrencies=16x2048; req-rate=inf'."),
    ] = None,
    extra_slurm_args: Annotated[
        list[str] | None, Option(help="A long option for sbatch, without its dashes. Repeatable.")
    ] = None,
    retries: Annotated[int, Option(help="How many more times to try if the job fails.")] = 0,
    disable_config_dump: Annotated[
        bool, Option("--disable-config-dump", help="Do not have the workers save their configuration.")
    ] = False,
    run_in_ci: Annotated[bool, Option("--run-in-ci", help="Take NATS, etcd and Dynamo from --config-dir.")] = False,
    served_model_name: Annotated[
        str, Option(help="The name under which the model is served.")
    ] = "deepseek-ai/DeepSeek-R1",
    no_container: Annotated[
        bool, Option("--no-container", help="Run without a container, on a cluster that lacks pyxis.")
    ] = False,
    cluster: Annotated[
        str | None, Option(help="A Slurm cluster in the site file. By default, submit from this machine and folder.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the batch script, and submit nothing.")] = False,
    wait: Annotated[bool, Option("--wait", help="Wait for the job and print its results. Ctrl-C cancels it.")] = False,
    site: options.SiteFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Submit a Dynamo server to Slurm, aggregated or disaggregated, and put it under load."""
    from benchwatch.cli.slurm_flags import run_slurm_command

    flags: dict[str, Any] = {**context.params, "site": site and Path(site)}
    run_slurm_command(flags)
