"""The ways to launch a workload, each found by its key in `launch`. Nothing outside asks which one it has."""

from importlib import import_module
from typing import Any

from benchwatch.clusters.access import Access
from benchwatch.launchers.base import Launcher
from benchwatch.model.errors import InputError
from benchwatch.model.run import Run
from benchwatch.model.site import SlurmCluster


def launcher_for(run: Run, access: Access) -> Launcher:
    """Else the cluster's usual one. It can release a run whose launch was never described, and says what that lacks."""
    launch, kind = run.recipe.launch, run.cluster.kind
    if launch and (launch.slurm or launch.container) and not isinstance(run.cluster, SlurmCluster):
        raise InputError(f"`launch.slurm` and `launch.container` are for Slurm, and '{run.recipe.cluster}' is not")
    usual = {"local": "command", "slurm": "slurm", "kubernetes": "manifests" if run.has_server else "helm"}[kind]
    named = _launcher_in(launch.launcher if launch else usual)
    chosen: Any = named if named.cluster_kind == kind else _launcher_in(usual)
    made: Launcher = chosen(run, run.cluster, access)
    return made


def _launcher_in(key: str) -> type[Launcher]:
    """It is defined in `<key>.py` or in `<key>/launcher.py`."""
    module = import_module(f"{__name__}.{key}")
    if hasattr(module, "__path__"):
        module = import_module(f"{module.__name__}.launcher")
    own = (each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__)
    return next(each for each in own if issubclass(each, Launcher))
