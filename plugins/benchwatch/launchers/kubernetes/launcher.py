"""All of a launcher on Kubernetes but how its objects are created and removed."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from benchwatch.artifacts.store import Source
from benchwatch.clusters.access import Access
from benchwatch.clusters.kubernetes.objects import RUN_LABEL, name_of, uid_of
from benchwatch.clusters.kubernetes.tools import Tools
from benchwatch.launchers.base import Launcher
from benchwatch.launchers.kubernetes.claim import mounted_claim
from benchwatch.model.errors import ServiceError
from benchwatch.model.notes import Launched, Status
from benchwatch.model.run import Run
from benchwatch.model.site import KubernetesCluster

if TYPE_CHECKING:
    from benchwatch.clusters.kubernetes.api import Api

PODS_GONE_WITHIN_S = 300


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
            for kind in ("Job", "Pod"):
                things, _ = await api.find(kind, self._labelled)
                await asyncio.gather(*(api.delete(kind, name_of(thing), uid_of(thing)) for thing in things))
            began = time.monotonic()
            while things and (things := (await api.find("Pod", self._labelled))[0]):
                waited = time.monotonic() - began
                if waited > PODS_GONE_WITHIN_S:
                    raise ServiceError(
                        f"{len(things)} pods, {name_of(things[0])} among them, are still there "
                        f"{PODS_GONE_WITHIN_S} s after they were deleted. Is their node reachable?"
                    )
                await asyncio.sleep(min(5, 0.2 + waited / 10))

    @asynccontextmanager
    async def source(self, location: str) -> AsyncIterator[Source]:
        if location.startswith("pvc://"):
            async with mounted_claim(self.tools, location, self.run.name, self.cluster.helper_image) as claim:
                yield claim
        else:
            async with super().source(location) as source:
                yield source
