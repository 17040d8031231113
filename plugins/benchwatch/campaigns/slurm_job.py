"""Submits a Dynamo job that flags alone describe. The job needs no site file, stores no rows, and ends by itself."""

import asyncio
import datetime as dt
import logging
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchwatch.clusters.slurm import files
from benchwatch.clusters.slurm.chain import cancel, cancel_and_wait, let_run
from benchwatch.clusters.slurm.login import Login
from benchwatch.clusters.slurm.queue import Member, looks_at
from benchwatch.kinds.serving import completed
from benchwatch.launchers.slurm.assessment import Standing, standing_of
from benchwatch.launchers.slurm.job import ENDPOINT, Job
from benchwatch.launchers.slurm.submission import submit
from benchwatch.load.instructions import load_of
from benchwatch.load.slurm import job_instructions, load_files, result_file
from benchwatch.metrics.serving.files import read_reports
from benchwatch.metrics.serving.measure import Setting, measure
from benchwatch.model.errors import InputError, ServiceError
from benchwatch.model.measurement import Measurement
from benchwatch.model.profiler import load_from
from benchwatch.model.recipe import Recipe
from benchwatch.model.site import SlurmCluster
from benchwatch.model.slurm import Slurm
from benchwatch.model.validation import validated

log = logging.getLogger(__name__)
_READY_WITHIN_S = 3000
_A_YEAR_S = 365 * 86400


@dataclass(frozen=True)
class FlagJob:
    job: Job
    recipe: Recipe | None
    """The recipe that describes the job's load, or None if the job only holds its nodes."""


def job_from(slurm: Slurm, cluster: SlurmCluster, image: str, time_limit: str, model: str) -> FlagJob:
    try:
        load = load_from(slurm.profiler or "")
    except ValueError as error:
        raise InputError(f"--profiler: {error}") from None
    job = Job(
        name=slurm.job_name or "",
        cluster=cluster,
        slurm=slurm,
        nodes=slurm.total_nodes,
        gpus_per_node=slurm.gpus_per_node or 0,
        time_limit=time_limit,
        stamp=f"{dt.datetime.now().astimezone():%Y%m%d_%H%M%S}",
        image=image if cluster.containers else None,
        served_model=model,
        has_load=load is not None,
        load_image=image if cluster.containers else None,
    )
    job.check()
    return FlagJob(job, _recipe_of(load, model) if load else None)


def _recipe_of(load: dict[str, Any], model: str) -> Recipe:
    settings = {"name": "slurm", "kind": "serving", "cluster": "slurm", "model": model, "endpoint": ENDPOINT}
    limits = {"timeout": _A_YEAR_S, "ready_timeout": _READY_WITHIN_S}  # Slurm enforces the real time limit.
    return validated(Recipe, {**settings, **limits, "load": {**load, "seed": secrets.randbelow(2**31)}}, "--profiler")


async def submit_all(login: Login, flags: FlagJob, members: list[Member]) -> None:
    """Submit the job and its retries, and add them to `members`. If anything fails, cancel them all."""
    job, recipe = flags.job, flags.recipe
    try:
        await submit(
            login,
            job,
            job.cluster.workdir,
            load_files(recipe, job_instructions(recipe, job)) if recipe else {},
            members,
        )
        if not job.stays_on_hold:
            await let_run(login, members)
    except BaseException:
        if members:
            await cancel(login, lambda each: each.id in {member.id for member in members})
        raise


async def follow(login: Login, job: Job, members: Sequence[Member]) -> Standing:
    """Log the job's progress until it and its retries have ended, and return the final state.

    None of the jobs is left in the queue afterwards, even if this task is cancelled.
    """
    last_logged = None
    try:
        async with aclosing(looks_at(login, members, job.cluster.poll)) as answers:
            while True:
                looks = await anext(answers)
                standing = None if isinstance(looks, ServiceError) else standing_of(looks)
                if standing and standing.status.is_over:
                    return standing
                if last_logged != (
                    last_logged := _progress_message(standing, job) if standing else f"Slurm cannot be asked: {looks}"
                ):
                    log.info("%s", last_logged)
    finally:
        await cancel_and_wait(login, lambda each: each.id in {member.id for member in members})


def _progress_message(standing: Standing, job: Job) -> str:
    status, progress = standing.status, standing.look.progress
    if status.reason or not progress.nodes:
        return status.reason or f"job {standing.look.member.id} is starting"
    doing = "serves, and is under load" if progress.ready_at else "runs"
    reach = "" if job.has_load else f". Its endpoint will be http://{progress.nodes[0]}:8000"
    return f"job {standing.look.member.id} {doing} on {', '.join(progress.nodes)}{reach}"


async def measurements_of(login: Login, flags: FlagJob, member: Member) -> list[Measurement]:
    """Download the result files of a finished job, and return a measurement for each."""
    job, recipe = flags.job, flags.recipe
    if recipe is None:
        return []
    load, there = load_of(recipe), await files.sizes(login, member.log_folder, depth=2)
    results = {name: point for point in load.points if (name := result_file(recipe, job, point)) in there}
    setting = Setting(job.nodes * job.gpus_per_node, (job.slurm.decode_nodes or 0) * job.gpus_per_node or None)
    with tempfile.TemporaryDirectory(prefix="benchwatch-") as scratch:
        await files.download(login, member.log_folder, list(results), Path(scratch))
        reports = [
            (name, each) for name in results for each in await asyncio.to_thread(read_reports, Path(scratch, name))
        ]
    return [
        measure(completed(report, load, results[name]), setting).with_(source=f"{member.log_folder}/{name}")
        for name, report in reports
    ]
