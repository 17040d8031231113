"""Carries a workload's past into its present status, since a cluster shows only what exists now."""

from benchwatch.model.clock import now
from benchwatch.model.run_state import Eviction, Status


def with_history(status: Status, earlier: Status, gpus: int) -> Status:
    """Return the newly observed status, completed with the start time, nodes and evictions of the earlier one."""
    status = status.with_(requeues=earlier.requeues, admitted_at=status.admitted_at or earlier.admitted_at)
    if not earlier.started_at or len(status.failed_tries) > len(earlier.failed_tries):
        return status
    if status.is_suspended or earlier.admitted_at not in (None, status.admitted_at):
        # If the workload was admitted again unobserved, the time of its eviction is unknown, and so is its cost.
        hours = (now() - earlier.started_at).total_seconds() / 3600 if status.is_suspended else 0
        lost = Eviction(reason=status.eviction or "its queue suspended it", gpu_hours=hours * gpus)
        return status.with_(requeues=[*earlier.requeues, lost])
    # Pods that are gone by now still ran, and their time still counts.
    return status.with_(
        state="running" if status.state == "queued" else status.state,
        failed_tries=earlier.failed_tries,
        started_at=min(earlier.started_at, status.started_at or earlier.started_at),
        node_names=sorted({*earlier.node_names, *status.node_names}),
        image_digests=sorted({*earlier.image_digests, *status.image_digests}),
    )
