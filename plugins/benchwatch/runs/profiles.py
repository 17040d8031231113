"""Finds a run's profiles, and copies them to the folder that the site's profile viewer reads."""

import re

from benchwatch.artifacts.store import in_parallel
from benchwatch.model.errors import ServiceError
from benchwatch.model.files import XPLANE_SUFFIX
from benchwatch.model.run import Run
from benchwatch.model.run_state import Collected, CopiedFile


def with_profile(collected: Collected, run: Run) -> Collected:
    """Return `collected` with the URL of the run's first profile. A failed copy only adds a warning."""
    profiles = sorted((file for file in collected.files if file.path.endswith(XPLANE_SUFFIX)), key=lambda f: f.path)
    collected = collected.with_(profile=profiles[0].url if profiles else None)
    if not profiles or not run.profiles:
        return collected
    try:
        return collected.with_(profile=_copy(profiles, f"{run.profiles}/{run.run_id}")[0])
    except ServiceError as error:
        return collected.with_(warnings=[f"the profile was not copied to {run.profiles}: {error}"])


def _copy(profiles: list[CopiedFile], folder: str) -> list[str]:
    from benchwatch.artifacts.gcs import Bucket

    target = Bucket(folder)

    def copy(file: CopiedFile) -> str:
        if not file.url.startswith("gs://"):
            raise ServiceError(f"{file.url} is not in Cloud Storage")
        # XProf and TensorBoard look for plugins/profile/<session>/<host>.xplane.pb.
        usual = re.search(r"plugins/profile/([^/]+/[^/]+)$", file.path)
        path = f"plugins/profile/{usual[1] if usual else 'run/' + file.path.replace('/', '-')}"
        target.copy_in(file.url, path)
        return f"{target.url}/{path}"

    return in_parallel(copy, profiles)
