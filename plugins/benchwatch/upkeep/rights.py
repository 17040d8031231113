"""The Kubernetes rights that benchwatch may need in its namespace. include/rbac.yaml grants exactly these."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

Need = Literal["always", "serving", "queue", "files", "some charts"]
_MANAGE = ("get", "list", "watch", "create", "patch", "delete")


class Right(NamedTuple):
    verb: str
    resource: str
    group: str
    need: Need

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}"


_RULES: list[tuple[str, tuple[str, ...], tuple[str, ...], Need]] = [
    ("", ("pods",), ("get", "list", "watch", "delete"), "always"),
    ("", ("pods/log",), ("get",), "always"),
    ("", ("events",), ("list", "watch"), "always"),
    ("", ("secrets",), ("get", "list", "create", "update", "patch", "delete"), "always"),
    ("", ("configmaps", "services"), ("get", "list", "create", "patch", "delete"), "always"),
    ("batch", ("jobs",), _MANAGE, "always"),
    ("", ("pods",), ("create",), "files"),
    ("", ("pods/exec",), ("create",), "files"),
    ("", ("persistentvolumeclaims",), ("get",), "files"),
    ("apps", ("deployments", "statefulsets"), _MANAGE, "serving"),
    ("kueue.x-k8s.io", ("workloads",), ("list", "watch"), "queue"),
    ("kueue.x-k8s.io", ("localqueues",), ("get",), "queue"),
    ("jobset.x-k8s.io", ("jobsets",), _MANAGE, "some charts"),
    ("nvidia.com", ("dynamographdeployments",), ("get", "list", "watch", "create", "delete"), "some charts"),
    ("resource.nvidia.com", ("computedomains",), ("get", "create", "patch", "delete"), "some charts"),
]


def all_rights() -> Iterator[Right]:
    for group, resources, verbs, need in _RULES:
        yield from (Right(verb, resource, group, need) for resource in resources for verb in verbs)
