"""Reaches a GKE cluster with application default credentials, without gcloud or its credential plugin."""

import datetime as dt
import os
import threading
from functools import cache
from typing import Any

import google.auth
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError
from google.auth.transport.requests import AuthorizedSession, Request

from benchwatch.model.errors import ServiceError, describe_error
from benchwatch.model.fields import dig
from benchwatch.model.site import Gke

# Without the e-mail scope, RBAC sees a service account's number, and bindings to its address do not match.
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"]
# A token is renewed this long before it expires, so that a `helm install` does not outlast the one it was given.
_GOOD_FOR = dt.timedelta(minutes=10)
_refreshing = threading.Lock()


@cache
def _credentials() -> Any:
    return google.auth.default(scopes=_SCOPES)[0]


def login_to(gke: Gke) -> tuple[dict[str, str], dict[str, str]]:
    """Return the `cluster` and `user` entries of a kubeconfig for a GKE cluster."""
    try:
        with _refreshing:
            credentials = _credentials()
            soon = dt.datetime.now(dt.UTC).replace(tzinfo=None) + _GOOD_FOR
            if not credentials.token or (credentials.expiry and credentials.expiry < soon):
                credentials.refresh(Request())
            return _server_of(gke), {"token": credentials.token}
    except DefaultCredentialsError:
        raise ServiceError(
            f"The GKE cluster {gke.name} needs application default credentials, and there are none. "
            "Run `gcloud auth application-default login`, or give this machine a service account."
        ) from None
    except (GoogleAuthError, OSError) as error:
        raise ServiceError(f"The GKE cluster {gke.name} cannot be looked up: {describe_error(error)}") from None


@cache
def _server_of(gke: Gke) -> dict[str, str]:
    api = os.environ.get("CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER", "https://container.googleapis.com").rstrip("/")
    path = f"projects/{gke.project}/locations/{gke.location}/clusters/{gke.name}"
    with AuthorizedSession(_credentials()) as session:
        response = session.get(f"{api}/v1/{path}", timeout=30)
    if not response.ok:
        hint = {403: " The credentials need the permission container.clusters.get.", 404: " Check the site's `gke`."}
        raise ServiceError(f"GKE answered {response.status_code} for {path}.{hint.get(response.status_code, '')}")
    cluster = response.json()
    endpoints = cluster.get("controlPlaneEndpointsConfig")
    by_name = dig(endpoints, "dnsEndpointConfig") or {}
    if by_name.get("endpoint") and (
        by_name.get("allowExternalTraffic") or dig(endpoints, "ipEndpointsConfig", "enabled") is False
    ):
        return {"server": f"https://{by_name['endpoint']}"}  # A public authority signs its certificate.
    if not cluster.get("endpoint"):
        raise ServiceError(f"The GKE cluster {gke.name} has no endpoint yet: it is {cluster.get('status')}")
    authority = cluster["masterAuth"]["clusterCaCertificate"]
    return {"server": f"https://{cluster['endpoint']}", "certificate-authority-data": authority}
