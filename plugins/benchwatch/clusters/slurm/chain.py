"""A chain is a Slurm job and its retries. All are submitted on hold, so that none starts before its files are there."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchwatch.clusters.slurm.login import Login
from benchwatch.clusters.slurm.queue import ENDING, Job, Member, live_jobs
from benchwatch.model.errors import RunError, ServiceError

_REJECTED = re.compile(r"^sbatch: .*(?:submission failed|nvalid|unrecognized|ambiguous|requires an arg)", re.M | re.S)
_TRANSIENT = re.compile(
    r"timed out|Unable to contact|[Cc]onnection|socket error|Message (send|receive) failure|Zero Bytes|standby mode"
    r"|temporarily|Rate limit|nodes are busy|submissions disabled|SubmitJob|submit limit|JobCount"
)
# These options of sbatch have an environment variable that is not named after them.
_VARIABLES = {
    "time": "SBATCH_TIMELIMIT",
    "mem": "SBATCH_MEM_PER_NODE",
    "cpu-freq": "SBATCH_CPU_FREQ_REQ",
    "switches": "SBATCH_REQ_SWITCH",
    "segment": "SBATCH_SEGMENT_SIZE",
    "bb": "SBATCH_BURST_BUFFER",
    "hint": "SLURM_HINT",
    "requeue": "SBATCH_NO_REQUEUE",
    "no-requeue": "SBATCH_REQUEUE",
}
_GONE_WITHIN_S = 300


class Submission(NamedTuple):
    script: str
    folder: str
    """The jobs' working folder, by which they are found again."""
    log_folder: Callable[[str], str]
    """A function that returns the log folder for a job id."""
    retries: int = 0
    dependency: str | None = None
    options: Sequence[str] = ()


def _outranking(script: str) -> list[str]:
    """Return the environment variables that sbatch would prefer to the script's own #SBATCH lines.

    Variables for options that the script does not set are left alone, since they are the site's defaults.
    """
    options = re.findall(r"^#SBATCH --([a-z-]+)", script, re.MULTILINE)
    named_alike = [f"SBATCH_{name.upper().replace('-', '_')}" for name in options]
    return named_alike + [_VARIABLES[name] for name in options if name in _VARIABLES]


async def submit_on_hold(login: Login, submission: Submission, members: list[Member]) -> None:
    """Submit a chain. Each job is appended to `members` at once, so that an interrupted caller can cancel it."""
    script = 'mkdir -p "$1"; cd "$1"; unset $2; sbatch --parsable --hold --chdir="$1" "${@:3}"'
    fixed = (submission.folder, " ".join(_outranking(submission.script)))
    for _ in range(submission.retries + 1):
        # A retry depends on all earlier jobs, since one that was cancelled after a success also counts as failed.
        earlier = ":".join(member.id for member in members)
        dependency = ",".join(filter(None, [submission.dependency, earlier and f"afternotok:{earlier}"]))
        options = [*submission.options, *[f"--dependency={dependency}", "--kill-on-invalid-dep=yes"] * bool(dependency)]
        try:
            said = await login.run("sbatch", script, *fixed, *options, stdin=submission.script.encode())
        except ServiceError as error:
            said = str(error).partition(" failed: ")[2]
            if _REJECTED.search(said) and not _TRANSIENT.search(said):
                raise RunError(f"Slurm refused the job: {said}") from None
            raise
        if not (found := re.findall(r"^(\d+)(?:;\S+)?$", said, re.MULTILINE)):
            raise ServiceError(f"sbatch printed no job id, but: {said.strip()[:500]}")
        members.append(Member(found[-1], submission.log_folder(found[-1])))


async def let_run(login: Login, members: Sequence[Member]) -> None:
    """Release the chain's held jobs. This is safe to repeat, and leaves an administrator's hold alone."""
    ids = {member.id for member in members}
    waiting = (job for job in await live_jobs(login) if job.id in ids and job.state == "PENDING")
    if held := [job.id for job in waiting if job.reason != "JobHeldAdmin"]:
        await login.run("scontrol release", 'scontrol release "$1"', ",".join(held))


async def cancel(login: Login, is_meant: Callable[[Job], bool]) -> list[Job]:
    """Cancel and return the matching live jobs. The newest goes first, since the end of a job starts its retry."""
    jobs = [job for job in await live_jobs(login) if is_meant(job)]
    if ids := sorted((job.id for job in jobs if job.state not in ENDING), key=int, reverse=True):
        await login.run("scancel", 'for job; do scancel --quiet "$job"; done', *ids)
    return jobs


async def cancel_and_wait(login: Login, is_meant: Callable[[Job], bool]) -> None:
    deadline, pause_s = time.monotonic() + _GONE_WITHIN_S, 0.2
    while left := await cancel(login, is_meant):
        if time.monotonic() > deadline:
            raise ServiceError(f"Job {left[0].id} is still {left[0].state}, {_GONE_WITHIN_S} s after it was cancelled")
        await asyncio.sleep(pause_s := min(5, 2 * pause_s))
