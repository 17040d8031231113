"""Reads an Airflow connection of the SSH provider's type, which need not be installed."""

from typing import Any

from airflow.sdk import Connection

from benchwatch.clusters.ssh import Ssh
from benchwatch.model.errors import InputError

# That provider checks no host key by default. Here, one that has changed is refused by default.
_CHECKING = {"true": "no", "false": "yes", "none": "accept-new"}


def ssh_from(connection: Connection, extras: dict[str, Any]) -> Ssh:
    if not connection.host:
        raise InputError(f"The connection '{connection.conn_id}' names no host.")
    host_key = str(extras.get("host_key") or "").strip()
    return Ssh(
        host=connection.host,
        user=connection.login,
        port=connection.port,
        key_file=extras.get("key_file"),
        private_key=extras.get("private_key"),
        secret=extras.get("private_key_passphrase") or connection.password,
        host_key=f"ssh-rsa {host_key}" if host_key and " " not in host_key else host_key or None,
        host_key_checking=_CHECKING.get(str(extras.get("no_host_key_check")).lower(), "yes"),
    )
