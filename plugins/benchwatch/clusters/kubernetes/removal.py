"""Finds and deletes objects by their labels."""

import asyncio
import datetime as dt
import time
from collections.abc import Collection, Sequence

from benchwatch.clusters.kubernetes.api import Api, ApiError
from benchwatch.clusters.kubernetes.objects import SERVER_KINDS, Object, is_stranded, name_of, uid_of
from benchwatch.model.clock import now
from benchwatch.model.errors import ServiceError

GONE_WITHIN_S = 300
STRANDED_FOR = dt.timedelta(seconds=30)


async def find_labelled(api: Api, kind: str, selector: str, needed: Collection[str] = ()) -> list[Object]:
    """A kind that the cluster lacks, or that benchwatch may not see, is not one that it created."""
    try:
        return (await api.find(kind, {"labelSelector": selector}))[0]
    except ApiError as error:
        if error.status == 404 or (error.status == 403 and kind not in ("Job", "Pod", *needed)):
            return []
        raise


async def delete_labelled(api: Api, kinds: Sequence[str], selector: str, needed: Collection[str] = ()) -> None:
    """Returns once they are gone: a GPU is free only then. `kinds` has owners before their pods."""
    lingering = []
    for kind in kinds:
        things = await find_labelled(api, kind, selector, needed)
        await asyncio.gather(*(api.delete(kind, name_of(thing), uid_of(thing)) for thing in things))
        # A graph stays, and replaces its pods, until its operator has taken it down.
        lingering += [kind] if things and kind in ("Pod", *SERVER_KINDS) else []
    began = time.monotonic()
    for kind in lingering:
        while things := await find_labelled(api, kind, selector, needed):
            waited = time.monotonic() - began
            if waited > GONE_WITHIN_S:
                raise ServiceError(
                    f"{kind} {name_of(things[0])} and {len(things) - 1} more are still there "
                    f"{GONE_WITHIN_S} s after they were deleted. Is a node or an operator down?"
                )
            for pod in filter(_will_never_go, things if kind == "Pod" else []):
                await api.delete(kind, name_of(pod), uid_of(pod), force=True)
            await asyncio.sleep(min(5, 0.2 + waited / 10))


def _will_never_go(pod: Object) -> bool:
    """Only its node could confirm its end. If that comes back, it kills the pod that it no longer finds."""
    due = pod["metadata"].get("deletionTimestamp")
    return bool(due) and is_stranded(pod) and now() > dt.datetime.fromisoformat(due) + STRANDED_FOR
