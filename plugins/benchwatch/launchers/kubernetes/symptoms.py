"""Signs that a workload cannot succeed. Kubernetes would retry most of them for ever, while GPUs stay held."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchwatch.clusters.kubernetes.objects import Object, condition, is_leaving, is_stranded, name_of
from benchwatch.launchers.kubernetes.pods import Container, container_statuses, failures, rank_of
from benchwatch.model.clock import scaled
from benchwatch.model.fields import dig

Warnings = Callable[[Object], list[Object]]

# Some symptoms can pass by themselves, such as a registry's brief outage or a secret that is still being created.
# They fail the run only after they have lasted this long.
PULL_GRACE_S = 20
SETUP_GRACE_S = 12
LOST_NODE_GRACE_S = 60
_PULL_ERRORS = (
    "ErrImagePull",
    "ImagePullBackOff",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
)
_NO_SUCH_IMAGE = re.compile(r"(?i)not ?found|manifest unknown|denied|unauthorized|forbidden|no match for platform")


@dataclass(frozen=True)
class Symptom:
    """A sign of trouble, which fails the run once it has lasted for its grace period."""

    key: str
    """The name by which the symptom is recognized for as long as it lasts."""
    reason: str
    full_grace_s: float = 0
    log: str | None = None
    """The name of the log that shows the cause."""

    @property
    def grace_s(self) -> float:
        return scaled(self.full_grace_s)


def describe_ending(container: Container) -> str:
    """Return a sentence that says how a failed container ended."""
    ending, pod = container.ending, container.pod
    if ending.get("reason") == "OOMKilled":
        return f"{container} ran out of memory (OOMKilled). Raise its memory limit."
    if dig(pod, "status", "reason"):
        return f"{container} was ended by its node: {dig(pod, 'status', 'message')}"
    if is_leaving(pod) and ending.get("exitCode") in (137, 143):
        return f"{container} was deleted while it ran"
    if ending.get("reason") in ("StartError", "ContainerCannotRun"):
        return f"{container} could not start: {ending.get('message')}"
    return f"{container} exited with status {ending.get('exitCode')}"


def eviction_among(pods: list[Object]) -> str | None:
    """Describe the eviction of one of the pods, or return None if none was evicted.

    An eviction outranks a crash, since the other ranks crash because of it, often before Kubernetes has noticed it.
    """
    for pod in pods:
        title, reason = f"pod {name_of(pod)}", dig(pod, "status", "reason") or ""
        if disruption := condition(pod, "DisruptionTarget"):
            return f"{title} was evicted: {disruption.get('message') or disruption.get('reason')}"
        if is_stranded(pod):
            return f"{title} lost its node, {pod['spec'].get('nodeName')}"
        # The reason `Evicted` is left out, since a pod also gets it for exceeding a limit of its own.
        if re.fullmatch(r"NodeLost|(Node)?Shutdown|Terminated|NodeAffinity|UnexpectedAdmissionError|OutOf.+", reason):
            return f"{title} was evicted by its node: {dig(pod, 'status', 'message') or reason}"
    return None


def pod_symptoms(pods: list[Object], warnings: Warnings) -> Iterator[Symptom]:
    """Yield the symptoms of the pods that are not being deleted."""
    live = [pod for pod in pods if not is_leaving(pod)]
    yield from _crashes(live)
    for pod in live:
        if is_stranded(pod):
            yield Symptom(f"node {name_of(pod)}", f"pod {name_of(pod)} lost its node", LOST_NODE_GRACE_S)
        for status in container_statuses(pod):
            yield from _stuck_container(Container(pod, status["name"]), warnings)
        if dig(pod, "status", "phase") == "Pending":
            yield from _stuck_volumes(pod, warnings)


def _crashes(pods: list[Object]) -> Iterator[Symptom]:
    """Yield crashes. A first failure is left to the Job, which may allow a retry; a rank's second is a crash loop."""
    failed = failures(pods)
    tries = Counter(rank_of(pod) for pod in pods if dig(pod, "status", "phase") == "Failed")
    for container in failed:
        status, ending, log = container.status, describe_ending(container), container.log_name
        is_down = not dig(status, "state", "running")
        looping = dig(status, "state", "waiting", "reason") == "CrashLoopBackOff"
        if container.ending.get("reason") == "OOMKilled":
            yield Symptom(f"memory {log}", ending, log=log)
        elif looping or status.get("restartCount", 0) + is_down > 1 or tries[rank_of(container.pod)] > 1:
            yield Symptom(f"loop {log}", f"{ending}, and keeps crashing", log=log)
        elif container.is_main and is_down and dig(container.pod, "status", "phase") == "Running":
            # A sidecar keeps the pod running, so its Job will never fail.
            yield Symptom(f"down {log}", ending, SETUP_GRACE_S, log)


def _stuck_container(container: Container, warnings: Warnings) -> Iterator[Symptom]:
    waiting = dig(container.status, "state", "waiting") or {}
    why, message = waiting.get("reason"), waiting.get("message", "")
    if why in (*_PULL_ERRORS, "InvalidImageName", "ErrImageNeverPull"):
        pulls = [each["message"] for each in warnings(container.pod) if "Failed to pull" in each.get("message", "")]
        message = pulls[-1] if pulls else message
        may_pass = why in _PULL_ERRORS and not _NO_SUCH_IMAGE.search(message)
        yield Symptom(
            f"pull {container.log_name}",
            f"{container} cannot pull {container.status.get('image')} ({message}). Was the image built?",
            PULL_GRACE_S if may_pass else 0,
        )
    elif why in ("CreateContainerConfigError", "CreateContainerError", "RunContainerError"):
        yield Symptom(f"create {container.log_name}", f"{container} cannot be created: {message}", SETUP_GRACE_S)


def _stuck_volumes(pod: Object, warnings: Warnings) -> Iterator[Symptom]:
    """Yield the volumes that cannot be mounted. A pod's status does not mention them; only its events do."""
    unscheduled = (condition(pod, "PodScheduled", status="False") or {}).get("message", "")
    messages = [unscheduled]
    # Events outlive their cause, so they count only until the volumes are up and the pod has its sandbox.
    if not condition(pod, "PodReadyToStartContainers") and not dig(pod, "status", "podIP"):
        messages += [each.get("message", "") for each in warnings(pod) if each.get("reason") == "FailedMount"]
    for message in messages:
        if re.search(r'(secret|configmap|persistentvolumeclaim) "[^"]+" not found|non-existent', message):
            yield Symptom(f"volume {name_of(pod)}", f"pod {name_of(pod)} cannot start: {message}", SETUP_GRACE_S)


def creation_symptoms(job: Object, warnings: Warnings) -> Iterator[Symptom]:
    """Yield Kubernetes' refusals to create a Job's pods. A full quota is not one, since the Job then only waits."""
    status = job.get("status") or {}
    if job["spec"].get("suspend") or any(status.get(count) for count in ("active", "succeeded", "failed")):
        return
    for event in warnings(job):
        message = event.get("message", "")
        is_refused = re.search("forbidden|invalid|denied", message) and "exceeded quota" not in message
        if event.get("reason") == "FailedCreate" and is_refused:
            reason = f"Job {name_of(job)} cannot create its pods: {message}"
            yield Symptom(f"admission {name_of(job)}", reason, SETUP_GRACE_S)
