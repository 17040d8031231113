"""Asks Slurm for the states of jobs. A job that Slurm does not know counts as unknown, never as done."""

import re
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple

from benchwatch.clusters.polling import answers
from benchwatch.clusters.slurm.login import Login
from benchwatch.clusters.slurm.output import READ_OUTPUT, Position, as_input, output_in
from benchwatch.clusters.slurm.progress import READ_PROGRESS, Progress
from benchwatch.model.errors import ServiceError

WAITING = ("PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT", "EXPEDITING")
ENDING = ("COMPLETING", "STAGE_OUT")
FINAL = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "was cancelled",
    "TIMEOUT": "reached its time limit",
    "OUT_OF_MEMORY": "ran out of memory",
    "NODE_FAIL": "lost a node",
    "BOOT_FAIL": "lost a node that did not boot",
    "LAUNCH_FAILED": "could not be started on its nodes",
    "DEADLINE": "got no nodes before its deadline",
    "PREEMPTED": "was preempted",
    "REVOKED": "was revoked, since another cluster started it",
}
"""A job in any other state holds nodes: RUNNING, CONFIGURING, SUSPENDED, STOPPED, RESIZING, SIGNALING or a new one."""

_SQUEUE = 'SLURM_TIME_FORMAT=%s squeue --noheader --all --user="$(id -u)" --format="%i|%T|%S|%e|%N|%r|%Z"'
_FILES_FOLLOW = "progress:"
_FIRST_QUERY = f"{_SQUEUE} --states=all 2>&1 || true; echo {_FILES_FOLLOW}; {READ_PROGRESS}; {READ_OUTPUT}"
# The loop stops at the first error, since a controller that does not answer would cost a timeout for each job.
_SCONTROL = """
    for job; do
      said=$(SLURM_TIME_FORMAT=%s scontrol --oneliner show job "$job" 2>&1) && echo "$said" && continue
      [[ $said == *"Invalid job id"* ]] || break
    done"""
_SACCT = """SLURM_TIME_FORMAT=%s sacct -X -n -P --format=JobIDRaw,State,Start,End,NodeList --jobs="$1" 2>&1 || true"""


class Job(NamedTuple):
    id: str
    state: str
    started_at: float | None = None
    ended_at: float | None = None
    has_nodes: bool = False
    reason: str = ""
    folder: str = ""


class Member(NamedTuple):
    """One job of a chain, which is a job and its retries."""

    id: str
    log_folder: str


class Look(NamedTuple):
    """What one poll found out about one job."""

    member: Member
    job: Job | None
    progress: Progress
    trouble: str = ""
    """What squeue said instead of an answer."""
    output: Mapping[Position, bytes] = {}
    """What followed each position in a log that the poll was asked about."""


class _Question(NamedTuple):
    chain: Sequence[Member]
    positions: Collection[Position]


def _job(id_: str, state: str, start: str, end: str, nodes: str, reason: str = "", folder: str = "") -> Job:
    """Build a job from Slurm's fields. Only the state's first word counts, since sacct appends who cancelled it."""
    started, ended = (float(each) if each.isdigit() else None for each in (start, end))
    has_nodes = nodes not in ("", "(null)", "None assigned")
    return Job(id_, state.partition(" ")[0], started, ended, has_nodes, "" if reason == "None" else reason, folder)


def jobs_in(table: str) -> dict[str, Job]:
    """Parse the output of squeue or sacct into jobs by id."""
    rows = (line.split("|", 6) for line in table.splitlines())
    return {row[0]: _job(*row) for row in rows if len(row) >= 5 and row[0].isdigit()}


def jobs_shown_in(text: str) -> dict[str, Job]:
    """Parse the output of scontrol into jobs by id. A job's name comes before its state, and may look like one."""
    jobs = {}
    for line in text.splitlines():
        if found := re.match(r"JobId=(\d+) .* (JobState=.*)", line):
            fields = dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", found[2])))
            keys = ("JobState", "StartTime", "EndTime", "NodeList", "Reason")
            jobs[found[1]] = _job(found[1], *(fields.get(key, "") for key in keys))
    return jobs


async def live_jobs(login: Login) -> list[Job]:
    """Return this user's jobs that wait for nodes or hold them. Raise a ServiceError if Slurm does not answer."""
    return [job for job in jobs_in(await login.run("squeue", _SQUEUE)).values() if job.state not in FINAL]


class _Asker:
    """Polls Slurm for several chains at once. It remembers how jobs ended, which Slurm forgets after five minutes."""

    def __init__(self, login: Login) -> None:
        self._login, self._ended = login, dict[str, Job]()

    async def __call__(self, questions: list[_Question]) -> dict[Member, Look]:
        members = list(dict.fromkeys(member for each in questions for member in each.chain))
        positions = list(dict.fromkeys(position for each in questions for position in each.positions))
        folders = (member.log_folder for member in members)
        said = await self._login.run("squeue", _FIRST_QUERY, *folders, stdin=as_input(positions))
        table, _, files = said.rpartition(f"{_FILES_FOLLOW}\n")
        lines = files.split("\n")
        output = dict(zip(positions, map(output_in, lines[len(members) :]), strict=False))
        jobs = self._ended | jobs_in(table)
        jobs |= await self._from_elsewhere({member.id for member in members} - jobs.keys())
        self._ended = {each.id: job for each in members if (job := jobs.get(each.id)) and job.state in FINAL}
        trouble = next((line for line in reversed(table.splitlines()) if "|" not in line), "")
        return {
            member: Look(member, jobs.get(member.id), Progress.read(line), trouble, output)
            for member, line in zip(members, lines, strict=False)
        }

    async def _from_elsewhere(self, ids: Collection[str]) -> dict[str, Job]:
        jobs = jobs_shown_in(await self._login.run("scontrol", _SCONTROL, *ids)) if ids else {}
        if missing := ",".join(sorted(set(ids) - jobs.keys())):
            jobs |= jobs_in(await self._login.run("sacct", _SACCT, missing))
        return jobs


async def looks_at(
    login: Login, chain: Sequence[Member], every_s: float, positions: Collection[Position] = ()
) -> AsyncGenerator[list[Look] | ServiceError]:
    """Yield a chain's states until closed. One query serves all the runs that wait on this cluster in this process.

    Each query also reads logs from the `positions` that the collection holds at that time.
    """
    async with aclosing(answers(login, _Question(chain, positions), _Asker(login), every_s)) as found:
        async for answer in found:
            yield answer if isinstance(answer, ServiceError) else [answer[member] for member in chain]


async def look_once(login: Login, chain: Sequence[Member], every_s: float) -> list[Look]:
    async with aclosing(looks_at(login, chain, every_s)) as answers:
        if isinstance(looks := await anext(answers), ServiceError):
            raise looks
        return looks
