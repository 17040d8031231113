"""`launch.slurm` and `launch.container`, as a recipe writes them. `benchwatch slurm` has the same keys as flags."""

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
    """The recipe's image, through pyxis."""

    mounts: OneOrMany[Annotated[OneLine, AfterValidator(_mount)]] = []
    """Like `/lustre/data:/data:ro`."""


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
    """What any job on Slurm may set."""

    job_name: OneLine | None = None
    """Instead of the run's name."""
    account: OneLine | None = None
    """Instead of the cluster's."""
    partition: OneLine | None = None
    """Instead of the cluster's."""
    gpus_per_node: PositiveCount | None = None
    """Instead of the cluster's."""
    extra_slurm_args: SbatchOptions = []
    """Further long options for sbatch."""
    retries: Annotated[Count, Field(le=20)] = 0
    """Further tries, each a job of its own."""
    profiler: Label | None = None
    """The load as Dynamo's scripts write it, which stands for those keys of `load`."""


class SlurmCommand(Section):
    nodes: NodeCount | None = None
    """For a command; else `gpus` over the GPUs of a node."""
    tasks_per_node: PositiveCount = 1
    """For a command."""


class Topology(Section):
    """A Dynamo server."""

    prefill_nodes: NodeCount | None = None
    """Of a disaggregated server. A worker owns whole nodes, and prefill takes the first."""
    prefill_workers: NodeCount | None = None
    """On those nodes."""
    decode_nodes: NodeCount | None = None
    """Of a disaggregated server."""
    decode_workers: NodeCount | None = None
    """On those nodes."""
    agg_nodes: NodeCount | None = None
    """Of an aggregated server."""
    agg_workers: NodeCount | None = None
    """On those nodes."""
    model_dir: ClusterPath | None = None
    """A folder on the cluster. A server needs it."""
    config_dir: ClusterPath | None = None
    """A folder on the cluster."""
    scripts_dir: Upload | None = None
    """A folder on this machine, with `<gpu type>/{agg,disagg}/<variant>.sh`; else benchwatch's own."""
    gpu_type: OneLine | None = None
    """Among the scripts; else the first by name. Aggregated, a `-prefill` or `-decode` suffix is dropped."""
    script_variant: OneLine = "default"
    """Among the scripts."""
    network_interface: OneLine | None = None
    """Instead of the cluster's."""
    enable_multiple_frontends: bool = False
    """Puts nginx on node 0, and etcd, NATS and a frontend on node 1. Else those three are on node 0."""
    num_additional_frontends: Count = 0
    """With that: further ones, spread from node 2."""
    use_init_location: bool = False
    """The scripts' `USE_INIT_LOCATIONS`."""
    disable_config_dump: bool = False
    """Gives the scripts no `DUMP_CONFIG_PATH`."""
    run_in_ci: bool = False
    """`nats-server`, `etcd` and `ai_dynamo*.whl` come from `config_dir`."""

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
