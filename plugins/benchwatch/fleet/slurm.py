"""The runs that share a working folder on a Slurm cluster. Their queue is a locked file there."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from benchwatch.clusters.access import Access
from benchwatch.clusters.slurm.login import Login
from benchwatch.clusters.slurm.queue import live_jobs
from benchwatch.clusters.slurm.runs import Runs
from benchwatch.fleet.base import Fleet, Leftover
from benchwatch.model.clock import moment
from benchwatch.model.site import SlurmCluster

_READ = 'cat "$1/budget.json" 2>/dev/null || [[ ! -e $1/budget.json ]]'
_REPLACE = f"""
    mkdir -p "$1"; exec 9>>"$1/budget.lock"; flock 9
    [[ $({_READ}) == "$2" ]] || exit 0
    if [[ $3 ]]; then printf %s "$3" >"$1/budget.new"; mv "$1/budget.new" "$1/budget.json"
    else rm "$1/budget.json"; fi
    echo replaced"""


class SlurmFleet(Fleet):
    def __init__(self, access: Access, cluster: SlurmCluster) -> None:
        self.key, self._workdir, self.poll_every_s = (access, cluster.workdir), cluster.workdir, min(cluster.poll, 20)
        self._login = Login(access.ssh)
        self._runs = Runs(self._login, cluster.workdir)

    async def aclose(self) -> None:
        """This fleet keeps no connection open."""

    async def read_queue(self) -> tuple[str | None, str]:
        return (text := await self._login.run("reading the budget's queue", _READ, self._workdir)) or None, text

    async def write_queue(self, text: str | None, version: Any) -> bool:
        return bool(await self._login.run("writing the budget's queue", _REPLACE, self._workdir, version, text or ""))

    async def _jobs(self) -> dict[str, list[str]]:
        by_run = defaultdict(list)
        for job in await live_jobs(self._login):
            if owner := self._runs.owner_of(job):
                by_run[owner[0]].append(f"job {job.id} ({job.state})")
        return by_run

    async def holding(self, names: Collection[str]) -> set[str]:
        return set(names) & (await self._jobs()).keys()

    async def leftovers(self) -> list[Leftover]:
        jobs = await self._jobs()
        newest = {each["name"]: each for each in sorted(await self._runs.all_marks(), key=lambda m: m["deadline"])}
        return [
            Leftover(name, jobs.get(name) or ["its folder"], moment(marks["deadline"]), marks["folder"])
            for name, marks in sorted(newest.items())
        ]

    async def remove(self, name: str) -> None:
        await self._runs.remove(name)
