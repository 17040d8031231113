"""Listing images, against Debian's docker-registry."""

import base64
import datetime as dt
import json
import os
import time
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from benchwatch.cli.run_specs import site_for
from benchwatch.model.errors import InputError, ServiceError
from benchwatch.model.images import ImageSource
from benchwatch.registry.builds import Builds
from benchwatch.registry.client import Repository, host_and_path
from tests.support.inbox import http_server
from tests.support.registry import LOGIN, OCI, free_port

EPOCH = "1970-01-01T00:00:00Z"


@pytest.fixture
def listed(project, stopped_registry):
    def images(tags="*", repository=stopped_registry.repository):
        return [build.image for build in Builds(site_for(None)).of(ImageSource(repository=repository, tags=tags))]

    return images


def test_builds_go_by_their_time_once_for_each_digest_and_are_fetched_only_once(registry, listed):
    newer = registry.push("nightly-0a", "2026-03-01T20:00:00-08:00", "nightly")
    older = registry.push("nightly-ff", "2026-03-02T01:00:00Z")
    registry.push("sha256-abc.sig", "2026-03-03T01:00:00Z")
    assert listed() == [older, newer]
    asked = len(registry.requests())
    assert listed(["nightly-f*", "none"]) == [older]
    assert [line for line in registry.requests()[asked:] if '"GET' in line and "tags/list" not in line] == []


def test_an_index_is_pinned_as_a_whole_and_dated_by_its_image(registry, listed, project):
    parts = [("unknown", EPOCH), ("linux", "2026-03-05T00:00:00Z")]
    manifests = [
        registry.manifest(system, registry.image(system, created)) | {"platform": {"os": system, "architecture": "x"}}
        for system, created in parts
    ]
    index = registry.manifest("multi", {"mediaType": f"{OCI}.index.v1+json", "manifests": manifests})
    build = Builds(site_for(None)).pinned(f"{registry.repository}:multi")
    assert (build.image, build.built_at.day) == (f"{registry.repository}:multi@{index['digest']}", 5)


def test_reproducible_builds_go_by_their_label_or_tag_and_else_are_refused(registry, listed):
    versions = [registry.push(tag, EPOCH) for tag in ("v1.9", "v1.10")]
    labels = {"Labels": {"org.opencontainers.image.created": "2026-03-02T00:00:00Z"}}
    dated = [registry.push("n-20260301", EPOCH), registry.push("n-beef", EPOCH, config=labels)]
    assert (listed("v*"), listed("n-*")) == (versions, dated)
    with pytest.raises(InputError, match="cannot be put in order"):
        listed()


def test_two_hashes_do_not_say_which_image_is_the_newest(registry, project):
    project.recipe(image={"repository": registry.repository, "tags": "h-*"})
    for tag in ("h-20260301-fff0000", "h-20260301-aaa0000"):
        registry.push(tag, EPOCH)
    assert "nothing tells whether" in project.refusal("plan", "demo")
    newest = registry.push("h-20260302-bbb0000", EPOCH)
    assert project.plan()["image"] == newest


def test_a_login_comes_from_a_credential_helper(registry, listed, monkeypatch):
    image = registry.push("a", EPOCH)
    helper = registry.folder / "docker-credential-lab"
    answer = json.dumps({"Username": LOGIN[0], "Secret": LOGIN[1]})
    helper.write_text(f"#!/bin/sh\n[ \"$(cat)\" = {registry.host} ] && echo '{answer}'\n")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{registry.folder}:{os.environ['PATH']}")
    registry.docker_config({"credHelpers": {registry.host: "lab"}})
    assert listed() == [image]


def test_what_is_wrong_is_named_without_the_password(registry, listed):
    with pytest.raises(ServiceError, match="has no repository 'team/demo'"):
        listed()
    registry.docker_config({"auths": {f"https://{registry.host}/v2/": {"username": "tester", "password": "wrong-one"}}})
    with pytest.raises(ServiceError, match="docker login") as refusal:
        listed()
    assert "wrong-one" not in str(refusal.value)
    with pytest.raises(ServiceError, match="cannot be reached"):
        listed(repository=f"127.0.0.1:{free_port()}/demo")


def test_a_registry_that_wants_tokens_gets_them_for_the_login(stopped_registry, listed):
    with stopped_registry.running(None):
        image = stopped_registry.push("a", EPOCH)
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=lab")
    year, today = dt.timedelta(365), dt.datetime.now(dt.UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, today - year, today + year)
    certificate = certificate.add_extension(x509.BasicConstraints(True, None), True).sign(key, hashes.SHA256())
    (bundle := stopped_registry.folder / "root.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))

    def grant(request, _):
        if request.headers["Authorization"] != f"Basic {base64.b64encode(':'.join(LOGIN).encode()).decode()}":
            return 401, {}, b""
        asked = {name: values[0] for name, values in parse_qs(urlsplit(request.path).query).items()}
        kind, repository, action = asked["scope"].split(":")
        access = [{"type": kind, "name": repository, "actions": [action]}]
        claims = {"iss": "lab", "aud": asked["service"], "exp": int(time.time()) + 60, "access": access}
        chain = [base64.b64encode(certificate.public_bytes(serialization.Encoding.DER)).decode()]
        return 200, {}, json.dumps({"token": jwt.encode(claims, key, "ES256", {"x5c": chain})}).encode()

    with http_server(grant) as host:
        token = {"realm": f"http://{host}/token", "service": "registry", "issuer": "lab", "rootcertbundle": str(bundle)}
        with stopped_registry.running({"token": token}):
            assert listed() == [image]


def test_pages_are_followed_through_a_busy_moment():
    """docker-registry 2.8 sends all tags at once, so this is a stand-in."""
    tags, statuses = [f"t{number}" for number in range(7)], [200, 429, 503]

    def page(request, _):
        last = parse_qs(urlsplit(request.path).query).get("last", [""])[0]
        own = [tag for tag in tags if tag > last][:3]
        link = {"Link": f'<https://elsewhere.invalid/v2/demo/tags/list?last={own[-1]}>; rel="next"'} if own else {}
        return statuses.pop(0) if statuses else 200, link, json.dumps({"tags": own or None}).encode()

    with http_server(page) as host:
        assert Repository(f"{host}/demo").tags() == tags


@pytest.mark.parametrize(
    ("repository", "expected"),
    [
        ("busybox", ("registry-1.docker.io", "library/busybox")),
        ("docker.io/vllm/vllm-openai", ("registry-1.docker.io", "vllm/vllm-openai")),
        ("rocm/atom", ("registry-1.docker.io", "rocm/atom")),
        ("localhost/a", ("localhost", "a")),
        ("us-docker.pkg.dev/p/r/i", ("us-docker.pkg.dev", "p/r/i")),
    ],
)
def test_names_are_read_as_docker_reads_them(repository, expected):
    assert host_and_path(repository) == expected
