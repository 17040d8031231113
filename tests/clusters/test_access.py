import socket

import pytest

from benchwatch.clusters.access import ambient_access
from benchwatch.model.errors import InputError


@pytest.fixture
def kubeconfig(project, monkeypatch):
    """Names a loopback port on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{reserved.getsockname()[1]}"}}],
            "users": [{"name": "u", "user": {"token": "very-private"}}],
            "contexts": [{"name": name, "context": {"cluster": "c", "user": "u"}} for name in ("prod", "staging")],
            "current-context": "prod",
        }
        monkeypatch.setenv("KUBECONFIG", str(project.write("kubeconfig", config)))
        yield


def test_the_current_context_is_pinned(kubeconfig):
    assert (ambient_access(None).context, ambient_access("staging").context) == ("prod", "staging")


@pytest.mark.parametrize(
    ("cluster", "message"),
    [({"conn_id": "gke"}, "only a `conn_id`"), ({"context": "stagin"}, "Did you mean 'staging'?")],
)
def test_the_command_line_never_falls_back_to_the_current_cluster(project, helm, kubeconfig, cluster, message):
    project.site(clusters={"lab": {"kind": "kubernetes", **cluster}})
    project.helm_recipe()
    assert message in project.refusal("run", "demo")


def test_an_unreachable_cluster_is_a_failed_row_and_no_leak(project, helm, kubeconfig):
    project.site(clusters={"lab": {"kind": "kubernetes"}})
    project.helm_recipe()
    outcome = project.cli("run", "demo", "--json")
    assert (outcome.status, "unreachable" in outcome.json[0]["reason"]) == (1, True)
    assert "may still hold" not in outcome.err


def test_a_broken_kubeconfig_is_not_quoted(project, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(project.write("kubeconfig", "token: [very-private")))
    with pytest.raises(InputError, match=r"kubeconfig cannot be read as a kubeconfig$"):
        ambient_access(None)
