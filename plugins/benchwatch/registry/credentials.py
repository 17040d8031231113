"""Finds a registry's login where Docker, Podman and gcloud keep it."""

import base64
import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from benchwatch.model.errors import InputError, ServiceError
from benchwatch.model.fields import dig
from benchwatch.recipes.documents import read_text

DOCKER_HUB = "registry-1.docker.io"
_DOCKER_HUB_KEY = "https://index.docker.io/v1/"
_IS_A_TOKEN = "<token>"


class Login(NamedTuple):
    user: str
    secret: str

    @property
    def is_refresh_token(self) -> bool:
        return self.user == _IS_A_TOKEN


def login_for(host: str) -> Login | None:
    key = _DOCKER_HUB_KEY if host == DOCKER_HUB else host
    docker = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")
    file = Path(os.environ.get("REGISTRY_AUTH_FILE") or docker)
    try:
        config = json.loads(read_text(file)) if file.is_file() else {}
        helper = dig(config, "credHelpers", key) or dig(config, "credsStore")
        return (helper and _from_helper(helper, key)) or _stored(config, key) or _from_google(host)
    except (ValueError, KeyError) as error:
        raise InputError(f"{file}: the login for {host} cannot be read ({type(error).__name__})") from None


def _host_in(key: str) -> str:
    return re.sub(r"^https?://|/.*", "", key).removeprefix("index.")


def _stored(config: Any, key: str) -> Login | None:
    for name, entry in (dig(config, "auths") or {}).items():
        if _host_in(name) != _host_in(key):
            continue
        if token := entry.get("identitytoken"):
            return Login(_IS_A_TOKEN, token)
        if entry.get("auth"):
            user, _, secret = base64.b64decode(entry["auth"]).decode().partition(":")
            return Login(user, secret)
        if entry.get("username"):
            return Login(entry["username"], entry["password"])
    return None


def _from_helper(name: str, key: str) -> Login | None:
    program = f"docker-credential-{name}"
    try:
        answer = subprocess.run([program, "get"], input=key, capture_output=True, text=True, timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ServiceError(f"{program}, which Docker's config names for {key}, did not run: {error}") from None
    if answer.returncode:  # It has no login for this host.
        return None
    found = json.loads(answer.stdout)
    return Login(found["Username"], found["Secret"])


def _from_google(host: str) -> Login | None:
    if not re.fullmatch(r"([\w-]+\.)?gcr\.io|[\w-]+\.pkg\.dev", host):
        return None
    import google.auth
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request

    try:
        credentials, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
        credentials.refresh(Request())
    except GoogleAuthError:  # The repository may be public.
        return None
    return Login("oauth2accesstoken", str(credentials.token))
