"""The Kubernetes kinds that benchwatch handles, as the plain JSON that the API speaks."""

from typing import Any

Object = dict[str, Any]

RUN_LABEL = "benchwatch/run"
PATHS = {
    "Pod": "/api/v1/namespaces/{}/pods",
    "Event": "/api/v1/namespaces/{}/events",
    "Job": "/apis/batch/v1/namespaces/{}/jobs",
    "JobSet": "/apis/jobset.x-k8s.io/v1alpha2/namespaces/{}/jobsets",
}
WORKLOAD_KINDS = ("Job", "JobSet")


def dig(data: Any, *path: str) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def name_of(thing: Object) -> str:
    return str(dig(thing, "metadata", "name"))


def uid_of(thing: Object) -> str:
    return str(dig(thing, "metadata", "uid"))


def label(thing: Object, key: str) -> str | None:
    value: str | None = dig(thing, "metadata", "labels", key)
    return value


def is_leaving(thing: Object) -> bool:
    return bool(dig(thing, "metadata", "deletionTimestamp"))


def condition(thing: Object, *types: str, status: str = "True") -> Object | None:
    conditions: list[Object] = dig(thing, "status", "conditions") or []
    return next((each for each in conditions if each["type"] in types and each["status"] == status), None)


def gpus_of(container: Object) -> int:
    resources = {
        **(dig(container, "resources", "requests") or {}),
        **(dig(container, "resources", "limits") or {}),
    }
    return sum(int(amount or 0) for name, amount in resources.items() if name.endswith("/gpu"))


def main_container(template: Object) -> Object:
    """The trainer among a pod's containers: the declared default, else the one with GPUs, else the first."""
    default = dig(template, "metadata", "annotations", "kubectl.kubernetes.io/default-container")
    containers: list[Object] = template["spec"]["containers"]
    return max(containers, key=lambda c: (c["name"] == default, gpus_of(c) > 0, c["name"] == "workload"))
