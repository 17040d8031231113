"""Samples a server's replicas for as long as it is under load."""

import asyncio
import datetime as dt
import logging
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from benchwatch.analysis.scaling import expectation_missed
from benchwatch.clusters.access import Access, ambient_access
from benchwatch.clusters.kubernetes.objects import ROLE_LABEL, RUN_LABEL, label
from benchwatch.clusters.kubernetes.replicas import GRAPH_LABEL, gpus_held, ready_by_role
from benchwatch.model.clock import now
from benchwatch.model.errors import RunError, ServiceError
from benchwatch.model.run import Run
from benchwatch.model.scaling import Scaling, Stretch, Timeline, format_replicas
from benchwatch.model.site import KubernetesCluster
from benchwatch.runs.run_state import RunState

if TYPE_CHECKING:
    from benchwatch.clusters.kubernetes.api import Api

log = logging.getLogger(__name__)
_SAVE_EVERY = dt.timedelta(seconds=15)


class Sampler:
    def __init__(self, run: Run, scaling: Scaling, access: Access, run_state: RunState) -> None:
        self._run, self._scaling, self._access, self._run_state = run, scaling, access, run_state
        self._is_own = isinstance(run.cluster, KubernetesCluster) and run.recipe.launch is not None
        self._selector = scaling.selector or (f"{RUN_LABEL}={run.name},!{ROLE_LABEL}" if self._is_own else GRAPH_LABEL)

    def _api(self) -> "Api":
        from benchwatch.clusters.kubernetes.api import Api

        if isinstance(cluster := self._run.cluster, KubernetesCluster):
            return Api(self._access, self._scaling.namespace or cluster.namespace)
        return Api(ambient_access(self._scaling.context), self._scaling.namespace or "default")

    async def _sample(self, api: "Api") -> Stretch:
        pods, _ = await api.find("Pod", {"labelSelector": self._selector})
        if self._selector == GRAPH_LABEL and len(graphs := {str(label(pod, GRAPH_LABEL)) for pod in pods}) > 1:
            raise RunError(
                f"the namespace {api.namespace} has several graphs ({', '.join(sorted(graphs))}): "
                f"name one with the selector {GRAPH_LABEL}=NAME"
            )
        return Stretch(
            since=(at := now()), until=at, ready=ready_by_role(pods, self._scaling.role_label), gpus=gpus_held(pods)
        )

    async def begin(self) -> None:
        """Take the first sample, and raise if the replicas are not as expected, so that no load is sent in vain."""
        async with self._api() as api:
            first = await self._sample(api)
        self._run_state.write(Timeline(stretches=[first]))
        if not first.ready:
            raise RunError(f"no ready pod in the namespace {api.namespace} matches the selector {self._selector}")
        if not first.has(self._scaling.replicas):
            raise RunError(expectation_missed(self._scaling.replicas, first.ready, "at the start"))

    async def follow(self) -> NoReturn:
        """Keep sampling until cancelled. A cluster that does not answer leaves a gap in the timeline."""
        timeline, saved_at = await asyncio.to_thread(self._run_state.read, Timeline) or Timeline(), now()
        try:
            async with self._api() as api:
                while True:
                    with suppress(ServiceError):
                        before = timeline.stretches
                        timeline = timeline.with_sample(sample := await self._sample(api), self._scaling.longest_gap)
                        if before and before[-1].ready != sample.ready:
                            log.info("%s has %s", self._run.name, format_replicas(sample.ready))
                        if len(before) < len(timeline.stretches) or now() > saved_at + _SAVE_EVERY:
                            await asyncio.to_thread(self._run_state.write, timeline)
                            saved_at = now()
                    await asyncio.sleep(self._scaling.every)
        finally:
            await asyncio.to_thread(self._run_state.write, timeline)
