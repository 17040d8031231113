"""What a workload's queue has done with it, by Kueue's Workload if that can be seen, and else by its owner."""

import datetime as dt
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from benchwatch.clusters.kubernetes.objects import QUEUE_LABEL, Object, condition, label, name_of
from benchwatch.model.fields import dig
from benchwatch.model.run_state import Status

Admissions = Callable[[Object], Object | None]
State = Literal["queued", "misconfigured", "provisioning", "admitted", "evicted", "requeued", "deactivated"]
_NEEDS_A_PERSON = ("Inadmissible", "Misconfigured", "NoMatchingFlavor", "ExceedsMaxQuota")


class Admission(NamedTuple):
    state: State | None = None
    reason: str = ""
    is_suspended: bool = False
    eviction: str | None = None
    since: dt.datetime | None = None
    """When it was last let run."""

    def applied_to(self, status: Status) -> Status:
        """While it is suspended."""
        status = Status(
            state="queued",
            reason=self.reason,
            admission=self.state,
            admitted_at=status.admitted_at,
            is_suspended=True,
            eviction=self.eviction,
        )
        return status.failed(self.reason) if self.state in ("misconfigured", "deactivated") else status


def admission_of(owners: Sequence[Object], admissions: Admissions) -> Admission:
    """Of the first that may not run, if there is one."""
    found = [_of_one(owner, admissions(owner) if label(owner, QUEUE_LABEL) else None) for owner in owners]
    return max(found, key=lambda each: each.is_suspended, default=Admission())


def _of_one(owner: Object, workload: Object | None) -> Admission:
    resumed = (condition(owner, "Suspended", status="False") or {}).get("lastTransitionTime")
    known = Admission(
        reason=f"{name_of(owner)} is suspended until its queue admits it",
        is_suspended=bool(owner["spec"].get("suspend")),
        since=dt.datetime.fromisoformat(resumed) if resumed else None,
    )
    return _by_kueue(known, workload, f"the queue '{label(owner, QUEUE_LABEL)}'") if workload else known


def _said(found: Object) -> str:
    return ": ".join(filter(None, [found.get("reason"), found.get("message")]))


def _by_kueue(known: Admission, workload: Object, queue: str) -> Admission:
    refusal, evicted = condition(workload, "QuotaReserved", status="False"), condition(workload, "Evicted")
    # First, since a Workload has been seen to stay both admitted and evicted.
    if evicted:
        eviction = f"{queue} evicted it ({_said(evicted)})"
        known = known._replace(is_suspended=True, eviction=eviction)
        if dig(workload, "spec", "active") is False or str(evicted.get("reason")).startswith("Deactivated"):
            return known._replace(state="deactivated", reason=f"{eviction}, and will not requeue it")
        if condition(workload, "Requeued"):
            return known._replace(state="requeued", reason=f"{eviction}, and has requeued it")
        return known._replace(state="evicted", reason=eviction)
    if refusal and refusal.get("reason") in _NEEDS_A_PERSON:
        reason = f"{queue} cannot admit it ({_said(refusal)}). Check the cluster's `queue` with `benchwatch doctor`."
        return known._replace(state="misconfigured", reason=reason, is_suspended=True)
    if condition(workload, "Admitted"):
        return known._replace(state="admitted", reason=f"{queue} has admitted it")
    if condition(workload, "QuotaReserved"):
        return known._replace(state="provisioning", reason=f"{queue} has reserved its quota, and is getting nodes")
    return known._replace(state="queued", reason=f"it waits in {queue}" + (f" ({_said(refusal)})" if refusal else ""))
