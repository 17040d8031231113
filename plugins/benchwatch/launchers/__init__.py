"""The ways to launch a workload. Nothing outside this package asks which one it has."""

from benchwatch.clusters.access import Access
from benchwatch.launchers.base import Launcher
from benchwatch.model.errors import InputError
from benchwatch.model.run import Run
from benchwatch.model.site import KubernetesCluster, LocalCluster


def launcher_for(run: Run, access: Access) -> Launcher:
    """By the cluster, so that a run can be released even if its launch was never described."""
    if isinstance(run.cluster, LocalCluster):
        from benchwatch.launchers.command import CommandLauncher

        return CommandLauncher(run, run.cluster)
    if isinstance(run.cluster, KubernetesCluster):
        from benchwatch.launchers.helm.launcher import HelmLauncher

        return HelmLauncher(run, run.cluster, access)
    raise InputError(f"this version of benchwatch cannot launch on {run.cluster.kind} ('{run.recipe.cluster}')")
