import asyncio
import base64
import json
import os
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from benchwatch.clusters.kubernetes.api import Api
from benchwatch.clusters.kubernetes.tools import Tools
from benchwatch.hooks.cluster import ClusterHook
from benchwatch.model.errors import InputError
from benchwatch.model.site import KubernetesCluster


def hook(monkeypatch, extra):
    monkeypatch.setenv("AIRFLOW_CONN_LAB", json.dumps({"conn_type": "kubernetes", "extra": extra}))
    return ClusterHook(KubernetesCluster(conn_id="lab", context="only-for-the-command-line"))


@pytest.mark.parametrize("form", ["text", "mapping", "path", "old prefix", "in cluster", "insecure"])
def test_each_form_of_connection_reaches_the_cluster(kubernetes, monkeypatch, tmp_path, form):
    path = os.environ["KUBECONFIG"]
    config = yaml.safe_load(Path(path).read_text())
    cluster = config["clusters"][0]["cluster"]
    (tmp_path / "token").write_text(config["users"][0]["user"]["token"])
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    monkeypatch.setattr("benchwatch.clusters.access.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", urlsplit(cluster["server"]).hostname)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(cluster["server"]).port))
    untrusted = config | {"clusters": [{"name": "kubenode", "cluster": {"server": cluster["server"]}}]}
    extra = {
        "text": {"kube_config": yaml.safe_dump(config | {"current-context": ""}), "cluster_context": "kubenode"},
        "mapping": {"kube_config": config, "in_cluster": False},
        "path": {"kube_config_path": path},
        "old prefix": {"extra__kubernetes__kube_config_path": path},
        "in cluster": {"in_cluster": "true"},
        "insecure": {"kube_config": untrusted, "disable_verify_ssl": True},
    }[form]
    monkeypatch.setenv("KUBECONFIG", os.devnull)

    async def ask(access):
        async with Api(access, "kube-public") as api:
            tools = Tools(access, "kube-public")
            return (await api.find("Job", {}))[0], await tools.helm("list", "-q"), await tools.kubectl("get", "jobs")

    assert asyncio.run(ask(hook(monkeypatch, extra).access())) == ([], "", "")


def test_a_connection_with_two_sources_is_refused(monkeypatch):
    with pytest.raises(InputError, match="only one of"):
        hook(monkeypatch, {"in_cluster": True, "kube_config_path": "/x"}).access()


def test_a_kubeconfig_is_never_printed_and_lives_in_a_private_file(monkeypatch):
    access = hook(monkeypatch, {"kube_config": "token: very-private"}).access()
    assert "very-private" not in repr(access)
    with access.kubeconfig() as path:
        assert Path(path).stat().st_mode & 0o777 == 0o600
    assert not Path(path).exists()
