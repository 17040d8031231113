"""The full description of a Slurm job, whether a recipe or `benchwatch slurm` asks for it."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property

from benchwatch.launchers.slurm.engines import Engine, engine_of
from benchwatch.model.errors import InputError
from benchwatch.model.images import digest_in, split_image
from benchwatch.model.site import SlurmCluster
from benchwatch.model.slurm import Slurm

ENDPOINT = "http://localhost:8000"
"""The URL of a Dynamo server, as its first node sees it."""
_SUBMITTED_APART = ("dependency", "hold")


@dataclass(frozen=True)
class Job:
    name: str
    cluster: SlurmCluster
    slurm: Slurm
    nodes: int
    gpus_per_node: int
    time_limit: str
    stamp: str
    timeout_s: float = 0
    """The timeout that the script enforces itself, since Slurm counts only in minutes."""
    image: str | None = None
    """The container image, or None if the job runs without containers."""
    mounts: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    command: list[str] = field(default_factory=list)
    command_folder: str = "files"
    outputs: list[str] = field(default_factory=list)
    """The folders that are emptied before each try. The first one is `ARTIFACT_DIR`."""
    served_model: str | None = None
    has_load: bool = False
    load_image: str | None = None

    @cached_property
    def engine(self) -> Engine:
        return engine_of(self.slurm)

    def log_folder(self, job_id: str) -> str:
        workers = "_".join(f"{role.workers}{role.name[0].upper()}" for role in self.slurm.roles)
        return f"{self.cluster.workdir}/logs/{job_id}_{workers or f'{self.nodes}N'}_{self.stamp}"

    @property
    def _given_options(self) -> dict[str, str | None]:
        pairs = (each.partition("=") for each in (*self.cluster.slurm_args, *self.slurm.extra_slurm_args))
        return {name: value if equals else None for name, equals, value in pairs}

    @property
    def directives(self) -> dict[str, str | None]:
        """Return sbatch's options by name. The value is None for an option that takes none."""
        tasks = self.slurm.tasks_per_node
        own = {
            "job-name": self.slurm.job_name or self.name,
            "account": self.slurm.account or self.cluster.account,
            "partition": self.slurm.partition or self.cluster.partition,
            "nodes": self.nodes,
            "ntasks": self.nodes * tasks,
            "ntasks-per-node": tasks,
            "time": self.time_limit,
            "output": f"{self.log_folder('%j')}/log.out",
            "error": f"{self.log_folder('%j')}/log.err",
        }
        given = {name: value for name, value in self._given_options.items() if name not in _SUBMITTED_APART}
        requeue = {} if "requeue" in given else {"no-requeue": None}
        return {name: str(value) for name, value in own.items() if value} | requeue | given

    @property
    def dependency(self) -> str | None:
        options = (*self.cluster.slurm_args, *self.slurm.extra_slurm_args)
        return ",".join(each.partition("=")[2] for each in options if each.startswith("dependency=")) or None

    @property
    def stays_on_hold(self) -> bool:
        return "hold" in self._given_options

    @property
    def tokenizer(self) -> str | None:
        """Return the folder of the model's weights, as the load sees it."""
        return "/model" if self.load_image and self.slurm.model_dir else self.slurm.model_dir

    def check(self) -> None:
        mounted = [self.cluster.workdir, self.slurm.model_dir, self.slurm.config_dir, *self.outputs]
        for path in filter(None, mounted if self.image or self.load_image else []):
            if re.search("[,:]", path):
                raise InputError(f"pyxis cannot mount '{path}': its list of mounts is split at commas and colons")
        for name in self.env:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise InputError(f"launch.env: '{name}' is not a name that a job's script can export")
        if self.slurm.roles:
            _ = self.engine


def minutes_for(seconds: float) -> str:
    return str(math.ceil(seconds / 60))


def for_pyxis(image: str) -> str:
    """Return the image's name as enroot writes it: with `#` after the registry, and a digest in place of the tag."""
    if "#" in image or "://" in image or image.startswith(("/", "./", "../")) or image.endswith((".sqsh", ".squashfs")):
        return image
    repository, tag = split_image(image)
    host, slash, path = repository.partition("/")
    if slash and (re.search("[.:]", host) or host == "localhost"):
        repository = f"{'registry-1.docker.io' if host == 'docker.io' else host}#{path}"
    return ":".join(filter(None, [repository, digest_in(image) or tag]))
