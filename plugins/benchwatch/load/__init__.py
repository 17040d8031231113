"""Probing a server and sweeping it with aiperf, from beside it."""

from benchwatch.clusters.access import Access
from benchwatch.load.base import Client
from benchwatch.model.errors import InputError
from benchwatch.model.run import Run
from benchwatch.model.site import KubernetesCluster, SlurmCluster


def client_for(run: Run, access: Access) -> Client:
    if isinstance(run.cluster, SlurmCluster):
        from benchwatch.load.slurm import SlurmClient

        return SlurmClient(run, run.cluster, access)
    if run.recipe.load and run.recipe.load.generator != "aiperf":
        raise InputError(f"load.generator: {run.recipe.load.generator} runs in its engine's image, and only on Slurm")
    if isinstance(run.cluster, KubernetesCluster):
        from benchwatch.load.kubernetes import KubernetesClient

        return KubernetesClient(run, run.cluster, access)
    from benchwatch.load.local import LocalClient

    return LocalClient(run, run.cluster)
