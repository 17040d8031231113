"""Finds where a workload of Google's gpu-recipes writes. Its folder is named when the chart is rendered."""

import re
from collections.abc import Iterator

from benchwatch.clusters.kubernetes.objects import Object, main_container
from benchwatch.model.fields import dig
from benchwatch.model.files import stays_inside


def outputs_of(workload: Object, release: str) -> list[str]:
    """Return only the release's own folders, since another run's files must be neither measured nor emptied."""
    job = workload["spec"]["replicatedJobs"][0]["template"] if workload["kind"] == "JobSet" else workload
    if not (template := dig(job, "spec", "template")):
        return []
    places = (_outside(folder.rstrip("/"), template) for folder in _folders(main_container(template)))
    return list(
        dict.fromkeys(
            place
            for place in places
            if place and release in place.split("/", 3)[-1] and stays_inside(place.partition("://")[2])
        )
    )


def _folders(container: Object) -> Iterator[str]:
    env = {each["name"]: str(each.get("value") or "") for each in container.get("env") or []}
    yield from (env[name] for name in ("ARTIFACT_DIR", "EXPLICIT_LOG_DIR") if env.get(name))
    if not (job := env.get("JOB_IDENTIFIER")):
        return
    if root := env.get("EXPERIMENT_ROOT_DIR") or env.get("EXPERIMENT_DIR"):
        yield "/".join(filter(None, [root.rstrip("/"), env.get("EXPERIMENT_NAME"), job]))
    script = " ".join(map(str, [*(container.get("command") or []), *(container.get("args") or [])]))
    for root in re.findall(r"base_output_directory=([^\s\"']+)", script)[-1:]:
        filled = re.sub(r"\$\{?(\w+)\}?", lambda variable: env.get(variable[1], ""), root)
        yield f"{filled.rstrip('/')}/{job}"


def _outside(folder: str, template: Object) -> str | None:
    """Translate a path in the pod into a URL in the bucket or claim that is mounted there."""
    if folder.startswith("gs://"):
        return folder
    volumes = {each["name"]: each for each in template["spec"].get("volumes") or []}
    for mount in sorted(main_container(template).get("volumeMounts") or [], key=lambda each: -len(each["mountPath"])):
        if not folder.startswith(prefix := f"{mount['mountPath'].rstrip('/')}/"):
            continue
        path = "/".join(filter(None, [mount.get("subPath"), folder.removeprefix(prefix)]))
        if bucket := dig(volumes.get(mount["name"]), "csi", "volumeAttributes", "bucketName"):
            return f"gs://{bucket}/{path}"
        claim = dig(volumes.get(mount["name"]), "persistentVolumeClaim", "claimName")
        return claim and f"pvc://{claim}/{path}"
    return None
