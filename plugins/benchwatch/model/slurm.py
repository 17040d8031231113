"""The keys of a recipe's `launch.slurm` and `launch.container`. `benchwatch slurm` has the same keys as flags."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from benchwatch.model.fields import Count, Label, Location, OneOrMany, PositiveCount, Section, anchored

_OWN_OPTIONS = (
    *("array", "chdir", "clusters", "error", "nodes", "ntasks", "ntasks-per-node", "open-mode"),
    *("output", "parsable", "quiet", "test-only", "wait", "wrap"),
)
_DISAGGREGATED = ("prefill_nodes", "prefill_workers", "decode_nodes", "decode_workers")
_AGGREGATED = ("agg_nodes", "agg_workers")


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(f"{text!r} holds a line break or another control character")
    return text


OneLine = Annotated[Label, AfterValidator(_one_line)]


def _sbatch_option(text: str) -> str:
    if not (option := re.fullmatch(r"(?:--)?([a-z][a-z-]+)(?:\s*[= ]\s*(.*))?", text.strip())):
        raise ValueError(f"'{text}' is not one of sbatch's long options, like exclusive or dependency=afterok:42")
    if option[1] in _OWN_OPTIONS:
        raise ValueError(f"sbatch's --{option[1]} is benchwatch's to set")
    return option[1] if option[2] is None else f"{option[1]}={option[2]}"


SbatchOptions = OneOrMany[Annotated[OneLine, AfterValidator(_sbatch_option)]]


def on_the_cluster(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"'{path}' is a path on the cluster, so it must start with /")
    return re.sub("/+", "/", path).rstrip("/") or "/"


ClusterPath = Annotated[OneLine, AfterValidator(on_the_cluster)]


def _mount(text: str) -> str:
    if not re.fullmatch(r"/[^,:]*(:/[^,:]*(:[\w+-]+)?)?", text):
        raise ValueError(f"'{text}' is not a mount like /lustre/data:/data or /lustre/data:/data:ro")
    return text


class Container(Section):
    """The container in which pyxis runs the recipe's image."""

    mounts: OneOrMany[Annotated[OneLine, AfterValidator(_mount)]] = []
    """Folders of the cluster to mount in the container, like `/lustre/data:/data:ro`."""


class Role(NamedTuple):
    name: str
    nodes: int
    workers: int


def _upload(path: Any, info: ValidationInfo) -> Any:
    path = anchored(path, info)
    if info.context and isinstance(path, str) and not Path(path).exists():
        raise ValueError(f"{path} does not exist")
    return path


Upload = Annotated[Location, BeforeValidator(_upload)]
"""A file or folder on this machine."""
NodeCount = Annotated[PositiveCount, Field(le=10_000)]


class SlurmJob(Section):
    """The keys that any job on Slurm may set."""

    job_name: OneLine | None = None
    """The job's name in Slurm. The default is the run's name."""
    account: OneLine | None = None
    """The Slurm account to charge. The default is the cluster's `account`."""
    partition: OneLine | None = None
    """The partition to submit to. The default is the cluster's `partition`."""
    gpus_per_node: PositiveCount | None = None
    """The number of GPUs on each node. The default is the cluster's `gpus_per_node`."""
    extra_slurm_args: SbatchOptions = []
    """Additional long options for sbatch, like `exclusive` or `dependency=afterok:42`."""
    retries: Annotated[Count, Field(le=20)] = 0
    """How many more times Slurm tries a job that fails. Each try is a job of its own."""
    profiler: Label | None = None
    """The load in the notation of Dynamo's scripts. It stands for the matching keys of `load`."""


class SlurmCommand(Section):
    nodes: NodeCount | None = None
    """The number of nodes that run the command. The default is `gpus` divided by the GPUs of one node."""
    tasks_per_node: PositiveCount = 1
    """How many copies of the command run on each node."""


class Topology(Section):
    """The keys that describe a Dynamo server."""

    prefill_nodes: NodeCount | None = None
    """The number of prefill nodes of a disaggregated server. They are the job's first nodes."""
    prefill_workers: NodeCount | None = None
    """The number of workers that share the prefill nodes. Each worker owns whole nodes."""
    decode_nodes: NodeCount | None = None
    """The number of decode nodes of a disaggregated server."""
    decode_workers: NodeCount | None = None
    """The number of workers that share the decode nodes."""
    agg_nodes: NodeCount | None = None
    """The number of nodes of an aggregated server."""
    agg_workers: NodeCount | None = None
    """The number of workers that share the aggregated server's nodes."""
    model_dir: ClusterPath | None = None
    """The folder on the cluster that holds the model's weights. A server requires it."""
    config_dir: ClusterPath | None = None
    """A folder on the cluster that the engine scripts get as `CONFIG_DIR`."""
    scripts_dir: Upload | None = None
    """A local folder of engine scripts, `<gpu type>/{agg,disagg}/<variant>.sh`. The default is benchwatch's own."""
    gpu_type: OneLine | None = None
    """The scripts' GPU type; by default the first by name. Aggregated servers drop a `-prefill` or `-decode` suffix."""
    script_variant: OneLine = "default"
    """The engine script to run, among those of the GPU type."""
    network_interface: OneLine | None = None
    """The network interface on which the nodes find each other. The default is the cluster's."""
    enable_multiple_frontends: bool = False
    """Whether nginx runs on node 0, with etcd, NATS and a frontend on node 1. Otherwise those three run on node 0."""
    num_additional_frontends: Count = 0
    """How many more frontends `enable_multiple_frontends` starts. They are spread over the nodes from node 2 on."""
    use_init_location: bool = False
    """The value of `USE_INIT_LOCATIONS` for the engine scripts."""
    disable_config_dump: bool = False
    """Whether to withhold `DUMP_CONFIG_PATH` from the engine scripts."""
    run_in_ci: bool = False
    """Whether `nats-server`, `etcd` and `ai_dynamo*.whl` are taken from `config_dir`."""

    @property
    def roles(self) -> list[Role]:
        found = (
            Role(name, getattr(self, f"{name}_nodes"), getattr(self, f"{name}_workers"))
            for name in ("prefill", "decode", "agg")
        )
        return [role for role in found if role.nodes]

    @property
    def total_nodes(self) -> int:
        return sum(role.nodes for role in self.roles)

    def check_topology(self) -> None:
        modes = [keys for keys in (_DISAGGREGATED, _AGGREGATED) if any(getattr(self, key) for key in keys)]
        if len(modes) != 1:
            raise ValueError(
                f"give either {_listed(_AGGREGATED)} (aggregated), or {_listed(_DISAGGREGATED)} (disaggregated)"
                + (", not both" if modes else "")
            )
        if missing := [key for key in modes[0] if not getattr(self, key)]:
            mode = "aggregated" if modes[0] == _AGGREGATED else "disaggregated"
            raise ValueError(f"the {mode} mode also needs {_listed(tuple(missing))}")
        for name, nodes, workers in self.roles:
            if nodes % workers:
                raise ValueError(
                    f"{name}_nodes ({nodes}) do not divide among {name}_workers ({workers}): a worker owns whole nodes"
                )
        if not self.model_dir:
            raise ValueError("model_dir is required")
        if self.run_in_ci and not self.config_dir:
            raise ValueError("run_in_ci takes NATS, etcd and the Dynamo wheel from config_dir, which is not given")
        self._check_frontends()

    def _check_frontends(self) -> None:
        more, nodes = self.num_additional_frontends, self.total_nodes
        if more and not self.enable_multiple_frontends:
            raise ValueError("num_additional_frontends goes with enable_multiple_frontends")
        if self.enable_multiple_frontends and nodes < more + 2:
            raise ValueError(
                f"too many frontends: nginx and {more + 1} of them take a node each, and the job has only {nodes}"
            )


class Slurm(SlurmJob, SlurmCommand, Topology):
    def check(self, *, has_command: bool) -> None:
        unsuited: type[Section] = Topology if has_command else SlurmCommand
        for key, field in unsuited.model_fields.items():
            if getattr(self, key) != field.default:
                raise ValueError(f"`slurm.{key}` goes with {'a Dynamo server, not with ' * has_command}`command`")
        if not has_command:
            self.check_topology()

    @model_validator(mode="after")
    def _can_be_retried(self) -> Self:
        if self.retries and any(each.startswith("dependency=") and "?" in each for each in self.extra_slurm_args):
            raise ValueError("retries cannot keep a dependency with '?': Slurm does not mix it with others")
        return self


def _listed(keys: tuple[str, ...]) -> str:
    return " and ".join(filter(None, [", ".join(keys[:-1]), keys[-1]]))
