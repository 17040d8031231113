"""The ways to launch a workload, each found by its key under `launch`. No other package asks which one a run has."""

from importlib import import_module
from typing import Any

from benchwatch.clusters.access import Access
from benchwatch.launchers.base import Launcher
from benchwatch.model.errors import InputError
from benchwatch.model.extensions import LAUNCHERS, load_extension
from benchwatch.model.run import Run
from benchwatch.model.site import SlurmCluster


def launcher_for(run: Run, access: Access) -> Launcher:
    """Return the recipe's launcher, or the cluster's default.

    The default can release a run whose launch was never described, and its preview says what the recipe lacks.
    """
    launch = run.recipe.launch
    chosen: Any = _from_a_package(launch.launcher, run) if launch and launch.extensions else _built_in(run)
    launcher: Launcher = chosen(run, run.cluster, access)
    launcher.stored_settings = launch and launch.extensions.get(launch.launcher)
    return launcher


def _from_a_package(key: str, run: Run) -> type[Launcher]:
    found = load_extension(LAUNCHERS, key, Launcher)  # type: ignore[type-abstract]
    if (kind := getattr(found, "cluster_kind", None)) != run.cluster.kind:
        raise InputError(
            f"`launch.{key}` has the cluster_kind {kind!r}, but the cluster '{run.recipe.cluster}' is of the kind "
            f"'{run.cluster.kind}'. Choose another cluster or another launcher."
        )
    return found


def _built_in(run: Run) -> type[Launcher]:
    launch, kind = run.recipe.launch, run.cluster.kind
    if launch and (launch.slurm or launch.container) and not isinstance(run.cluster, SlurmCluster):
        raise InputError(f"`launch.slurm` and `launch.container` are for Slurm, and '{run.recipe.cluster}' is not")
    default = {"local": "command", "slurm": "slurm", "kubernetes": "manifests" if run.has_server else "helm"}[kind]
    named = _in_module(launch.launcher if launch else default)
    return named if named.cluster_kind == kind else _in_module(default)


def _in_module(key: str) -> type[Launcher]:
    """Return the launcher that is defined in `<key>.py` or in `<key>/launcher.py`."""
    module = import_module(f"{__name__}.{key}")
    if hasattr(module, "__path__"):
        module = import_module(f"{module.__name__}.launcher")
    own = (each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__)
    return next(each for each in own if issubclass(each, Launcher))
