"""Works out a chain's status from what Slurm reports and what the jobs recorded. Slurm's report takes precedence."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from benchwatch.clusters.slurm.queue import ENDING, FINAL, WAITING, Look
from benchwatch.model.clock import moment
from benchwatch.model.run_state import FailedTry, Status

_EVICTIONS = ("NODE_FAIL", "BOOT_FAIL", "LAUNCH_FAILED", "PREEMPTED")
_NO_RETRY_FOLLOWS = ("CANCELLED", "DEADLINE", "REVOKED")
_NEVER_STARTS = re.compile(
    r"DependencyNeverSatisfied|PartitionTimeLimit|BadConstraints|JobHoldMaxRequeue|MaxMemPerLimit"
    r"|Invalid(QOS|Account)|(QOS|Account)NotAllowed|.*Max\w*Per(Job|Node)\w*|QOSMin\w+"
    # Slurm describes its own holds in place of naming them, and scontrol joins the words.
    r"|.*requeued[ _]held|Reservation.*(was[ _]deleted|is[ _]invalid)"
)


class Standing(NamedTuple):
    look: Look
    """What is known about the job that is running, or that decided the chain's outcome."""
    status: Status
    is_the_last: bool
    """Whether no retry can take over from that job."""

    @property
    def as_a_server(self) -> Status:
        """Return the status with the server ready once no retry can replace this job. The load reports how it ended."""
        ready_at = moment(self.look.progress.ready_at)
        if self.status.state == "succeeded" or (ready_at and self.is_the_last and self.status.started_at):
            return self.status.with_(
                state="succeeded", reason=None, log=None, eviction=None, ended_at=ready_at or self.status.started_at
            )
        return self.status


def standing_of(looks: Sequence[Look], gpus: int = 0) -> Standing:
    failed: list[FailedTry] = []
    for place, look in enumerate(looks):
        status, later = _status_of(look), looks[place + 1 :]
        if not status.is_over and look.job is None and any(each.progress.started_at for each in later):
            status = status.failed(f"job {look.member.id} ended, and Slurm no longer knows how")
        is_the_last = not later or _ends_the_chain(look)
        if status.state != "failed" or is_the_last:
            break
        held = (status.ended_at - status.started_at).total_seconds() if status.started_at and status.ended_at else 0
        failed.append(FailedTry(reason=status.reason or "", ended_at=status.ended_at, gpu_hours=held * gpus / 3600))
    # A run whose chain has retries gets no further try after an eviction.
    eviction = status.eviction if len(looks) == 1 else None
    return Standing(look, status.with_(failed_tries=failed, eviction=eviction), is_the_last)


def _ends_the_chain(look: Look) -> bool:
    job = look.job
    return job is not None and (job.state in _NO_RETRY_FOLLOWS or (job.state in WAITING and _is_stuck(job.reason)))


def _is_stuck(reason: str) -> bool:
    return bool(_NEVER_STARTS.fullmatch(reason))


def _status_of(look: Look) -> Status:
    job, progress, title = look.job, look.progress, f"job {look.member.id}"
    if job and job.state in WAITING:
        waiting = Status(state="queued", reason=f"{title} is {job.state} ({job.reason or 'no reason yet'})")
        if progress.started_at:
            waiting = waiting.with_(is_suspended=True, eviction=f"Slurm requeued {title}")
        return waiting.failed(f"{title} can never start: {job.reason}") if _is_stuck(job.reason) else waiting
    started_at = moment(job.started_at if job and job.has_nodes and job.started_at else progress.started_at)
    status = Status(
        state="running" if started_at else "queued",
        started_at=started_at,
        node_names=sorted(progress.nodes),
        keeps_its_own_time=True,
    )
    ending = progress.ending
    if job and job.state in FINAL:
        return _ended(look, job.state, status.with_(ended_at=moment(job.ended_at or (ending and ending.at))))
    # While a job completes, its own record cannot tell a crash from the signal of a cancel or a preemption.
    if ending and (job is None or (job.state in ENDING and ending.status == 0)):
        return _ended(look, "FAILED" if ending.status else "COMPLETED", status.with_(ended_at=moment(ending.at)))
    if job is None:
        return status.with_(reason=f"the state of {title} is unknown: {look.trouble or 'Slurm does not list it'}")
    return status.with_(reason=None if job.state == "RUNNING" else f"{title} is {job.state}")


def _ended(look: Look, state: str, status: Status) -> Status:
    if state == "COMPLETED":
        return status.with_(state="succeeded")
    job, ending, rank = look.job, look.progress.ending, look.progress.failed_rank
    reason = f"job {look.member.id} {FINAL[state]}"
    if state == "FAILED" and ending:
        first = f", rank {rank} first" if rank else ""
        return status.failed(f"{reason}: {ending.reason}{first}", f"rank_{rank}.out" if rank else ending.log)
    reason += f" ({job.reason})" if job and job.reason.startswith("DependencyNever") else ""
    return status.failed(reason, "log.err").with_(eviction=reason if state in _EVICTIONS else None)
