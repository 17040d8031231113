"""Probing a server and sweeping it with aiperf, from beside it."""

from benchwatch.clusters.access import Access
from benchwatch.load.base import Client
from benchwatch.model.run import Run
from benchwatch.model.site import KubernetesCluster, LocalCluster


def client_for(run: Run, access: Access) -> Client:
    if isinstance(run.cluster, KubernetesCluster):
        from benchwatch.load.kubernetes import KubernetesClient

        return KubernetesClient(run, run.cluster, access)
    from benchwatch.load.local import LocalClient

    assert isinstance(run.cluster, LocalCluster), "a run on any other cluster is refused when it is planned"
    return LocalClient(run, run.cluster)
