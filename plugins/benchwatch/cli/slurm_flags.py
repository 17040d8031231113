"""Implements `benchwatch slurm`: checks its flags, submits the job and prints the results."""

import asyncio
import re
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import typer
from rich.console import Console

from benchwatch.campaigns.slurm_job import FlagJob, follow, job_from, measurements_of, submit_all
from benchwatch.cli.options import Exit, print_json, print_stderr
from benchwatch.cli.run_specs import site_for
from benchwatch.clusters.access import access_outside_airflow
from benchwatch.clusters.slurm.login import Login
from benchwatch.clusters.slurm.queue import Member
from benchwatch.launchers.slurm.script import script_of
from benchwatch.launchers.slurm.submission import engine_files, how_to_follow
from benchwatch.model.errors import InputError, RunError
from benchwatch.model.site import SlurmCluster
from benchwatch.model.slurm import Slurm
from benchwatch.model.validation import validated
from benchwatch.report.table import print_measurement

_WHERE = "benchwatch slurm"
_TIME_LIMIT = re.compile(r"(\d+-)?\d+(:\d+){0,2}|infinite|unlimited", re.IGNORECASE | re.ASCII)


def _cluster(flags: Mapping[str, Any]) -> SlurmCluster:
    if flags["cluster"] is None:
        cluster = validated(SlurmCluster, {"workdir": str(Path.cwd()), "poll": 2}, _WHERE)
    elif isinstance(named := site_for(flags["site"]).cluster(flags["cluster"], "--cluster"), SlurmCluster):
        cluster = named
    else:
        raise InputError(f"--cluster: '{flags['cluster']}' is not a Slurm cluster")
    return cluster.model_copy(update={"containers": cluster.containers and not flags["no_container"]})


def _job(flags: Mapping[str, Any]) -> FlagJob:
    cluster = _cluster(flags)
    defaults = {
        "partition": cluster.partition or "batch",
        "gpus_per_node": cluster.gpus_per_node or 8,
        "network_interface": cluster.network_interface or "eth3",
    }
    given: dict[str, Any] = defaults | {key: flags[key] for key in Slurm.model_fields if flags.get(key) is not None}
    given["profiler"], image = flags["profiler"] or None, flags["container_image"].strip()
    if not cluster.ssh:  # Without ssh, a path on the cluster is also a path on this machine.
        given |= {
            key: str(Path(given[key]).expanduser().absolute()) for key in ("model_dir", "config_dir") if given[key]
        }
        image = str(Path(image).absolute()) if image.endswith((".sqsh", ".squashfs")) else image
    if not _TIME_LIMIT.fullmatch(time_limit := flags["time_limit"].strip()):
        raise InputError(f"--time-limit: '{time_limit}' is not a time like 04:00:00, 90 (minutes) or 1-12:00:00")
    if not image:
        raise InputError("--container-image is empty")
    try:
        slurm = validated(Slurm, given, _WHERE, Path.cwd())
        slurm.check_topology()
    except (InputError, ValueError) as error:
        keys = "|".join(key for key in Slurm.model_fields if "_" in key or key == "retries")
        as_flags = re.sub(rf"(?<![\w/'-])({keys})(\.\d+)?\b", lambda key: f"--{key[1].replace('_', '-')}", str(error))
        raise InputError(as_flags) from None
    return job_from(slurm, cluster, image, time_limit, flags["served_model_name"])


def run_slurm_command(flags: Mapping[str, Any]) -> NoReturn:
    """Print or submit the job that the flags describe, and exit with the command's status."""
    flag_job = _job(flags)
    engine_files(flag_job.job)
    if flags["dry_run"]:
        script = script_of(flag_job.job)
        print_json({"script": script}) if flags["as_json"] else print(script, end="")
        raise typer.Exit
    login = Login(access_outside_airflow(flags["cluster"] or "", flag_job.job.cluster).ssh)
    try:
        status = asyncio.run(_submit(login, flag_job, waits=flags["wait"], as_json=flags["as_json"]))
    except asyncio.CancelledError:
        raise RunError("benchwatch was interrupted, and has cancelled its jobs.") from None
    raise typer.Exit(status)


def _cancel_once_on_a_signal() -> None:
    """Cancel the current task on the first SIGINT or SIGTERM, so that a second cannot interrupt the clean-up."""
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())


async def _submit(login: Login, flag_job: FlagJob, *, waits: bool, as_json: bool) -> Exit:
    _cancel_once_on_a_signal()
    members: list[Member] = []
    try:
        await submit_all(login, flag_job, members)
    except RunError as error:
        raise InputError(str(error)) from None
    lines = how_to_follow(login, members)
    if flag_job.recipe is None:
        lines.append("The job holds its nodes until it is cancelled. Once it runs, log.out says how to reach it.")
    print_stderr("\n".join(lines)) if as_json else print("\n".join(lines), flush=True)
    report: dict[str, Any] = {"jobs": [member._asdict() for member in members]}
    if not waits:
        if as_json:
            print_json(report)
        return Exit.FINE
    look, status, _ = await follow(login, flag_job.job, members)
    results = await measurements_of(login, flag_job, look.member)
    if as_json:
        listed = [{"valid": each.valid, **each.model_dump(mode="json")} for each in results]
        print_json(report | {"job": look.member.id, "state": status.state, "reason": status.reason, "results": listed})
    for each in [] if as_json else results:
        print_measurement(each, Console())
    for reason in (each.reason for each in status.failed_tries):
        print_stderr(f"Tried again after {reason}")
    if status.state == "failed":
        print_stderr(f"{status.reason}" + (f"\nSee {look.member.log_folder}/{status.log}" if status.started_at else ""))
    return Exit.FINE if status.state == "succeeded" and all(each.valid for each in results) else Exit.FAILED
