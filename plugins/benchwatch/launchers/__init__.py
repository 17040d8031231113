"""The ways to launch a workload. Nothing outside this package asks which one it has."""

from benchwatch.clusters.access import Access
from benchwatch.launchers.base import Launcher
from benchwatch.model.errors import InputError
from benchwatch.model.run import Run
from benchwatch.model.site import LocalCluster, SlurmCluster


def launcher_for(run: Run, access: Access) -> Launcher:
    """Also for a run whose launch was never described, which can then at least be released by its label."""
    launch = run.recipe.launch
    if launch and (launch.slurm or launch.container) and not isinstance(run.cluster, SlurmCluster):
        raise InputError(f"`launch.slurm` and `launch.container` are for Slurm, and '{run.recipe.cluster}' is not")
    if isinstance(run.cluster, LocalCluster):
        from benchwatch.launchers.command import CommandLauncher

        return CommandLauncher(run, run.cluster)
    if isinstance(run.cluster, SlurmCluster):
        from benchwatch.launchers.slurm.launcher import SlurmLauncher

        return SlurmLauncher(run, run.cluster, access)
    if run.is_serving and not (run.recipe.launch and run.recipe.launch.helm):
        from benchwatch.launchers.manifests import ManifestsLauncher

        return ManifestsLauncher(run, run.cluster, access)
    from benchwatch.launchers.helm.launcher import HelmLauncher

    return HelmLauncher(run, run.cluster, access)
