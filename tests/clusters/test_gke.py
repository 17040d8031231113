"""A stand-in for GKE's API names the lab's real API server, and the credentials hand out that server's tokens."""

import asyncio
import datetime as dt
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import DefaultCredentialsError

from benchwatch.clusters import gke
from benchwatch.clusters.access import Access
from benchwatch.clusters.kubernetes.api import Api, ApiError
from benchwatch.model.errors import ServiceError
from benchwatch.model.site import Gke
from tests.support.project import eventually

NAME = {"project": "my-project", "location": "us-east5-a", "name": "a3"}


@pytest.fixture
def google(monkeypatch):
    """The one cluster's description, and the credentials."""
    described, credentials = {}, AnonymousCredentials()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/v1/projects/my-project/locations/us-east5-a/clusters/a3" else 404)
            self.end_headers()
            self.wfile.write(json.dumps(described).encode())

    credentials.token = "none"
    monkeypatch.setattr("google.auth.default", lambda scopes: (credentials, None))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER", f"http://127.0.0.1:{server.server_port}/")
        yield described, credentials
        server.shutdown()
    gke._credentials.cache_clear()
    gke._server_of.cache_clear()


@pytest.fixture
def expire(google, lab, project, monkeypatch):
    """Makes the lab a GKE cluster, and returns what ends the present token."""
    (described, credentials), issued = google, []
    cluster = lab.kubeconfig()["clusters"][0]["cluster"]
    described["endpoint"] = cluster["server"].removeprefix("https://")
    described["masterAuth"] = {"clusterCaCertificate": cluster["certificate-authority-data"]}
    monkeypatch.setenv("KUBECONFIG", "/nowhere")
    project.cluster("lab", gke=NAME)

    def refresh(_):
        issued.append(f"token-{len(issued)}")
        lab.kubectl("create", "secret", "generic", issued[-1])
        credentials.token = lab.token("--bound-object-kind=Secret", f"--bound-object-name={issued[-1]}")
        credentials.expiry = None

    def end_the_token():
        lab.kubectl("delete", "secret", issued[-1])
        credentials.expiry = dt.datetime(2020, 1, 1)  # noqa: DTZ001 - google-auth's are naive

    credentials.token, credentials.refresh = None, refresh
    return end_the_token


def test_a_run_outlasts_its_token_and_links_to_the_console(project, lab, expire, caplog):
    project.helm_recipe(env={"BEFORE": "until [ -e /dev/shm/go ]; do sleep 0.2; done"})

    def meanwhile():
        [pod] = lab.running_pods()
        old = gke.login_to(Gke(**NAME))[1]["token"]
        expire()
        eventually(lambda: lab.rejects(old))
        lab.kubectl("exec", pod["metadata"]["name"], "--", "touch", "/dev/shm/go")

    thread = threading.Thread(target=meanwhile)
    thread.start()
    with caplog.at_level(logging.INFO):
        status, row = project.run()
    thread.join()
    link = f"https://console.cloud.google.com/kubernetes/job/us-east5-a/a3/{lab.name}/{row['workload_name']}/details?project=my-project"
    assert (status, row["console_url"], link in caplog.text, row["location"]) == (0, link, True, "us-east5-a")
    assert lab.leftovers() == ["Secret/token-1"]


def test_a_client_that_is_kept_open_logs_in_again(project, lab, expire, monkeypatch):
    monkeypatch.setattr("benchwatch.clusters.kubernetes.api._RECONNECT_AFTER_S", 0)
    project.helm_recipe()

    async def twice(access):
        async with Api(access, lab.name) as api:
            await api.find("Pod", {})
            old = gke.login_to(Gke(**NAME))[1]["token"]
            expire()
            eventually(lambda: lab.rejects(old))
            return [each["metadata"]["name"] for each in (await api.find("Secret", {}))[0]]

    assert asyncio.run(twice(project.planned()[1])) == ["token-1"]


@pytest.mark.parametrize(
    ("endpoints", "server"),
    [
        ({"dnsEndpointConfig": {"endpoint": "name.invalid"}}, "https://address.invalid"),
        ({"dnsEndpointConfig": {"endpoint": "name.invalid", "allowExternalTraffic": True}}, "https://name.invalid"),
        (
            {"dnsEndpointConfig": {"endpoint": "name.invalid"}, "ipEndpointsConfig": {"enabled": False}},
            "https://name.invalid",
        ),
    ],
)
def test_the_dns_endpoint_is_used_where_it_is_open_or_the_only_one(google, endpoints, server):
    google[0].update(
        endpoint="address.invalid", masterAuth={"clusterCaCertificate": "x"}, controlPlaneEndpointsConfig=endpoints
    )
    assert gke.login_to(Gke(**NAME))[0]["server"] == server


def test_a_wrong_name_and_missing_credentials_are_named(google, monkeypatch):
    with pytest.raises(ServiceError, match=r"404 for .*clusters/typo"):
        gke.login_to(Gke(**NAME | {"name": "typo"}))

    def none(scopes):
        raise DefaultCredentialsError

    async def ask():
        async with Api(Access(gke=Gke(**NAME)), "default") as api:
            await api.find("Pod", {})

    gke._credentials.cache_clear()
    monkeypatch.setattr("google.auth.default", none)
    with pytest.raises(ApiError, match="application-default login"):
        asyncio.run(ask())
