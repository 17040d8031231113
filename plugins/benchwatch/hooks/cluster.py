"""Turns a cluster's Kubernetes connection into a plain description of how to reach it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow.sdk import BaseHook, Connection
from airflow.sdk.exceptions import AirflowNotFoundException

from benchwatch.clusters.access import Access, access_outside_airflow, ambient_access, in_cluster_kubeconfig
from benchwatch.model.errors import InputError
from benchwatch.model.site import Cluster, KubernetesCluster


class ClusterHook(BaseHook):
    """Reads a connection of the cncf-kubernetes provider's type, with the same extras.

    Unlike that provider's hook, it never falls back to another cluster when the connection is missing.

    :param cluster: A cluster of the site.
    """

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self._cluster = cluster if isinstance(cluster, KubernetesCluster) else None

    def access(self) -> Access:
        if self._cluster and self._cluster.conn_id:
            try:
                return _from_connection(self.get_connection(self._cluster.conn_id))
            except AirflowNotFoundException:
                raise _missing(self._cluster.conn_id) from None
        return access_outside_airflow("", self._cluster) if self._cluster else Access()

    async def aaccess(self) -> Access:
        """For a trigger."""
        if self._cluster and self._cluster.conn_id:
            try:
                connection = await self.aget_connection(self._cluster.conn_id)
            except AirflowNotFoundException:
                raise _missing(self._cluster.conn_id) from None
            return _from_connection(connection)
        return self.access()


def _missing(conn_id: str) -> InputError:
    return InputError(f"Airflow has no connection '{conn_id}'. Add one of the type Kubernetes.")


def _from_connection(connection: Connection) -> Access:
    # Not `extra_dejson`, which makes a blocking call that a trigger must not.
    stored: dict[str, Any] = json.loads(connection.extra or "{}")
    extras = {name.removeprefix("extra__kubernetes__"): value for name, value in stored.items() if value}

    def flag(name: str) -> bool:
        return str(extras.get(name)).lower() == "true"

    path, text, context = (
        extras.get("kube_config_path"),
        extras.get("kube_config"),
        extras.get("cluster_context"),
    )
    if sum(map(bool, (flag("in_cluster"), path, text))) > 1:
        raise InputError(
            f"The connection '{connection.conn_id}' may set only one of in_cluster, kube_config_path and kube_config."
        )
    insecure = flag("disable_verify_ssl")
    if flag("in_cluster"):
        return Access(kubeconfig_text=in_cluster_kubeconfig(), insecure=insecure)
    if text:
        text = text if isinstance(text, str) else json.dumps(text)
        return Access(kubeconfig_text=text, context=context, insecure=insecure)
    if path:
        return Access(kubeconfig_path=str(Path(path).expanduser()), context=context, insecure=insecure)
    return replace(ambient_access(context), insecure=insecure)
