"""Describes the Slurm job that a run's recipe asks for."""

import math

from benchwatch.launchers.slurm.job import Job, minutes_for
from benchwatch.launchers.slurm.uploads import Files, files_for
from benchwatch.model.clock import now
from benchwatch.model.errors import InputError
from benchwatch.model.names import content_digest, digest
from benchwatch.model.run import Run
from benchwatch.model.site import SlurmCluster
from benchwatch.model.slurm import Slurm

_GPUS_PER_NODE = 8
_SLURM_MARGIN_S = 60
_IN_THE_FINGERPRINT = (
    *("tasks_per_node", "prefill_nodes", "prefill_workers", "decode_nodes", "decode_workers", "agg_nodes"),
    *("agg_workers", "enable_multiple_frontends", "num_additional_frontends", "use_init_location"),
)


def uploads_of(run: Run) -> Files:
    launch = run.recipe.launch
    return files_for(launch.command or [] if launch else [], launch.files if launch else [], run.source_folder)


def job_of(run: Run, cluster: SlurmCluster, command_folder: str = "files") -> Job:
    recipe, launch = run.recipe, run.recipe.launch
    slurm = (launch and launch.slurm) or Slurm()
    if launch and not (launch.command or launch.slurm):
        raise InputError(f"the cluster '{recipe.cluster}' is Slurm's, so it needs `launch.command` or `launch.slurm`")
    if (recipe.outputs or "").startswith("pvc://"):
        raise InputError("outputs: a Slurm cluster has no volume claims")
    if launch and launch.container and not cluster.containers:
        raise InputError(f"launch.container: the site says that '{recipe.cluster}' has no containers")
    is_contained = launch and launch.is_in_a_container(cluster)
    if is_contained and not recipe.image:
        raise InputError("it runs in a container, so set `image`, or give --image")
    nodes, gpus_per_node = _size(run, cluster, slurm)
    has_own_client = recipe.load and recipe.load.generator == "aiperf"
    return Job(
        name=run.name,
        cluster=cluster,
        slurm=slurm,
        nodes=nodes,
        gpus_per_node=gpus_per_node,
        time_limit=minutes_for(recipe.timeout + _SLURM_MARGIN_S),
        timeout_s=recipe.timeout,
        stamp=f"{now():%Y%m%d_%H%M%S}",
        image=(image := recipe.image if is_contained else None),
        mounts=launch.container.mounts if launch and launch.container else [],
        env=launch.env if launch else {},
        command=launch.command or [] if launch else [],
        command_folder=command_folder,
        outputs=[each for each in (run.artifacts, recipe.outputs) if each and "://" not in each],
        served_model=recipe.served_model or recipe.model,
        has_load=recipe.load is not None,
        load_image=(cluster.aiperf.image if cluster.containers else None) if has_own_client else image,
    )


def _size(run: Run, cluster: SlurmCluster, slurm: Slurm) -> tuple[int, int]:
    """Return the number of nodes, and the number of GPUs on each."""
    gpus, each = run.recipe.gpus or 0, slurm.gpus_per_node or cluster.gpus_per_node
    if slurm.roles:
        return slurm.total_nodes, each or _GPUS_PER_NODE
    if run.recipe.launch is None:  # The job only sends the load.
        return 1, 0
    if gpus > 1 and not (slurm.nodes or each):
        raise InputError(f"{gpus} GPUs are how many nodes? Give the cluster's `gpus_per_node`, or `launch.slurm.nodes`")
    nodes = slurm.nodes or math.ceil(gpus / (each or 1)) or 1
    if gpus % nodes or gpus > nodes * (each or gpus):
        raise InputError(f"{gpus} GPUs do not divide among {nodes} nodes" + (f" of {each}" if each else ""))
    return nodes, gpus // nodes


def fingerprint_parts(job: Job, files: Files) -> dict[str, str]:
    parts = {
        **{f"slurm.{key}": getattr(job.slurm, key) for key in _IN_THE_FINGERPRINT},
        "slurm.nodes": job.nodes,
        "slurm.script": sorted(map(content_digest, job.engine.contents)) if job.slurm.roles else None,
        "files": sorted(content_digest(file.read_bytes()) for file in files.by_name.values()),
    }
    return {f"launch.{key}": digest(value) for key, value in parts.items() if value}
