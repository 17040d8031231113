"""All of a launcher on Kubernetes but how its objects are created and removed."""

import asyncio
import re
import time
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

from benchwatch.artifacts.store import Source
from benchwatch.clusters.access import Access
from benchwatch.clusters.kubernetes.objects import RUN_LABEL, SERVER_KINDS, Object, kind_of, name_of, uid_of
from benchwatch.clusters.kubernetes.tools import Tools
from benchwatch.launchers.base import Launcher, Preview
from benchwatch.launchers.kubernetes.claim import mounted_claim
from benchwatch.launchers.kubernetes.manifest import demand_of, objects_in, printable, workloads_in
from benchwatch.model.errors import RunError, ServiceError
from benchwatch.model.notes import Launched, Status, Workload
from benchwatch.model.recipe import Launch
from benchwatch.model.run import Run
from benchwatch.model.secrets import Scrubber
from benchwatch.model.site import KubernetesCluster

if TYPE_CHECKING:
    from benchwatch.clusters.kubernetes.api import Api

GONE_WITHIN_S = 300


class KubernetesLauncher(Launcher):
    """The API client is imported only by the methods that use it, since `check` needs none."""

    def __init__(self, run: Run, cluster: KubernetesCluster, access: Access) -> None:
        super().__init__(run)
        self.cluster, self.access = cluster, access
        self.tools = Tools(access, cluster.namespace)
        self._labelled = {"labelSelector": f"{RUN_LABEL}={run.name}"}

    @abstractmethod
    async def uninstall(self) -> None:
        """Removes what `start` created, and succeeds if it is not there."""

    def api(self) -> "Api":
        from benchwatch.clusters.kubernetes.api import Api

        return Api(self.access, self.cluster.namespace)

    @property
    def labelled_kinds(self) -> tuple[str, ...]:
        """What is deleted by its label, whoever created it. Owners come before their pods."""
        return (*SERVER_KINDS, "Service", "ConfigMap", "Job", "Pod") if self.run.is_serving else ("Job", "Pod")

    def preview_of(self, manifest: str, launch: Launch, scrubber: Scrubber) -> Preview:
        demand = demand_of(workloads_in(objects_in(manifest), self.cluster.namespace, serving=self.run.is_serving))
        image = self.run.recipe.image
        return Preview(
            text=printable(manifest, scrubber),
            launch=launch,
            **asdict(demand),
            runs_the_image=not image or bool(re.search(rf"{re.escape(image)}(?![\w.-])", manifest)),
        )

    async def live_workloads(self, things: list[Object]) -> list[Workload]:
        found = []
        async with self.api() as api:
            for wanted in workloads_in(things, self.cluster.namespace, serving=self.run.is_serving):
                live = await api.get(kind_of(wanted), name_of(wanted))
                if live is None:
                    raise RunError(f"{wanted['kind']} {name_of(wanted)} was deleted as soon as it was created")
                found.append(Workload(kind=kind_of(wanted), name=name_of(live), uid=uid_of(live)))
        return found

    def observe(self, launched: Launched, *, save_logs: bool) -> AsyncGenerator[Status]:
        from benchwatch.launchers.kubernetes.observer import observe

        return observe(self, self.access, self.cluster.namespace, launched, save_logs=save_logs)

    async def fetch(self, launched: Launched) -> None:
        from benchwatch.launchers.kubernetes.pod_logs import catch_up

        async with self.api() as api:
            pods, _ = await api.find("Pod", self._labelled)
            await catch_up(api, pods, launched, self.logs, await self.scrubber())

    async def halt(self, launched: Launched) -> None:
        async with self.api() as api:
            for workload in launched.workloads:
                await api.delete(workload.kind, workload.name, workload.uid)

    async def stop(self) -> None:
        try:
            await self.uninstall()
        finally:
            await self._delete_labelled()

    async def _delete_labelled(self) -> None:
        """Hooks, helper pods, and whatever a failed uninstall left. A GPU is free only once its pod is gone."""
        async with self.api() as api:
            lingering = []
            for kind in self.labelled_kinds:
                things = await self._find_labelled(api, kind)
                await asyncio.gather(*(api.delete(kind, name_of(thing), uid_of(thing)) for thing in things))
                # A graph stays, and replaces its pods, until its operator has taken it down.
                lingering += [kind] if things and kind in ("Pod", *SERVER_KINDS) else []
            began = time.monotonic()
            for kind in lingering:
                while things := await self._find_labelled(api, kind):
                    waited = time.monotonic() - began
                    if waited > GONE_WITHIN_S:
                        raise ServiceError(
                            f"{kind} {name_of(things[0])} and {len(things) - 1} more are still there "
                            f"{GONE_WITHIN_S} s after they were deleted. Is a node or an operator down?"
                        )
                    await asyncio.sleep(min(5, 0.2 + waited / 10))

    async def _find_labelled(self, api: "Api", kind: str) -> list[Object]:
        from benchwatch.clusters.kubernetes.api import ApiError

        try:
            return (await api.find(kind, self._labelled))[0]
        except ApiError as error:
            # A kind that the cluster lacks, or that benchwatch may not see, is not one that it created.
            is_used = kind in ("Job", "Pod", *map(kind_of, self.run.objects))
            if error.status == 404 or (error.status == 403 and not is_used):
                return []
            raise

    @asynccontextmanager
    async def source(self, location: str) -> AsyncIterator[Source]:
        if location.startswith("pvc://"):
            async with mounted_claim(self.tools, location, self.run.name, self.cluster.helper_image) as claim:
                yield claim
        else:
            async with super().source(location) as source:
                yield source
