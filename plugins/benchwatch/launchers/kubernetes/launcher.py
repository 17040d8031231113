"""All of a launcher on Kubernetes but how its objects are created and removed."""

import datetime as dt
import re
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

from benchwatch.artifacts.store import Source
from benchwatch.clusters.access import Access
from benchwatch.clusters.kubernetes.console import console_url
from benchwatch.clusters.kubernetes.objects import SERVER_KINDS, Object, kind_of, name_of, uid_of
from benchwatch.clusters.kubernetes.tools import Tools
from benchwatch.launchers.base import Launcher, Preview
from benchwatch.launchers.kubernetes.claim import mounted_claim
from benchwatch.launchers.kubernetes.manifest import demand_of, objects_in, printable, workloads_in
from benchwatch.launchers.kubernetes.marks import marks_of, selector_of
from benchwatch.launchers.kubernetes.stamp import Marks
from benchwatch.launchers.kubernetes.timer import brought_forward, reference_to, timer_for, timer_name
from benchwatch.model.errors import RunError
from benchwatch.model.launch import Launch
from benchwatch.model.run import Run
from benchwatch.model.run_state import Launched, Status, Workload
from benchwatch.model.secrets import Scrubber
from benchwatch.model.site import KubernetesCluster

if TYPE_CHECKING:
    from benchwatch.clusters.kubernetes.api import Api


class KubernetesLauncher(Launcher):
    """The API client is imported only by the methods that use it, since `check` needs none."""

    cluster_kind = "kubernetes"

    def __init__(self, run: Run, cluster: KubernetesCluster, access: Access) -> None:
        super().__init__(run)
        self.cluster, self.access = cluster, access
        self.tools = Tools(access, cluster.namespace)

    @abstractmethod
    async def uninstall(self, attempts: Collection[str]) -> None:
        """Removes what `start` created in those attempts, else in any, and succeeds if it is not there."""

    def api(self) -> "Api":
        from benchwatch.clusters.kubernetes.api import Api

        return Api(self.access, self.cluster.namespace)

    @property
    def labelled_kinds(self) -> tuple[str, ...]:
        """What is deleted by its label, whoever created it. Owners come before their pods."""
        return (
            (*SERVER_KINDS, "Service", "ConfigMap", "Job", "Pod") if self.run.has_server else ("JobSet", "Job", "Pod")
        )

    def preview_of(self, manifest: str, launch: Launch, scrubber: Scrubber) -> Preview:
        demand = demand_of(workloads_in(objects_in(manifest), self.cluster.namespace, serving=self.run.has_server))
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
            for wanted in workloads_in(things, self.cluster.namespace, serving=self.run.has_server):
                live = await api.get(kind_of(wanted), name_of(wanted))
                if live is None:
                    raise RunError(f"{wanted['kind']} {name_of(wanted)} was deleted as soon as it was created")
                found.append(
                    Workload(
                        kind=kind_of(wanted),
                        name=name_of(live),
                        uid=uid_of(live),
                        console_url=console_url(self.cluster, wanted),
                        outputs=self.outputs_of(wanted),
                    )
                )
        return found

    def outputs_of(self, workload: Object) -> list[str]:
        return []

    def observe(self, launched: Launched, *, save_logs: bool) -> AsyncGenerator[Status]:
        from benchwatch.launchers.kubernetes.observer import observe

        return observe(self, self.access, self.cluster.namespace, launched, save_logs=save_logs)

    async def fetch(self, launched: Launched) -> None:
        from benchwatch.launchers.kubernetes.pod_logs import catch_up

        async with self.api() as api:
            pods, _ = await api.find("Pod", {"labelSelector": selector_of(self.run)})
            await catch_up(api, pods, launched, self.logs, await self.scrubber())

    async def halt(self, launched: Launched) -> None:
        async with self.api() as api:
            for workload in launched.workloads:
                await api.delete(workload.kind, workload.name, workload.uid)

    async def stop(self, attempts: Collection[str] = ()) -> None:
        from benchwatch.clusters.kubernetes.removal import delete_labelled

        selector = selector_of(self.run, attempts)
        try:
            await self.uninstall(attempts)
        finally:  # Hooks, helper pods, and whatever a failed uninstall left.
            async with self.api() as api:
                await delete_labelled(api, self.labelled_kinds, selector, [*map(kind_of, self.run.objects)])

    async def marks_to_launch(self, attempt: str) -> Marks:
        marks = marks_of(self.run, attempt)
        if not self.run.has_server:
            return marks
        async with self.api() as api:
            timer = await api.ensure(timer_for(self.run, marks, attempt, self.cluster.helper_image))
        return marks._replace(owner=reference_to(timer))

    async def end_by(self, deadline: dt.datetime) -> None:
        if not self.run.has_server:
            return
        async with self.api() as api:
            if timer := await api.get("Job", timer_name(self.run)):
                await api.patch("Job", name_of(timer), brought_forward(timer, deadline))

    @asynccontextmanager
    async def source(self, location: str) -> AsyncIterator[Source]:
        if location.startswith("pvc://"):
            async with mounted_claim(self.tools, location, self.run, self.cluster.helper_image) as claim:
                yield claim
        else:
            async with super().source(location) as source:
                yield source
