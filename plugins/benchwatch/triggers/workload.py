"""Waits for a run's workload without holding a worker."""

from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from benchwatch.clusters.access import Access
from benchwatch.hooks.cluster import ClusterHook
from benchwatch.model.errors import RunError, explain
from benchwatch.model.notes import Launched
from benchwatch.model.run import Run
from benchwatch.steps.abandon import abandon
from benchwatch.steps.load import follow_load
from benchwatch.steps.wait import wait


class WorkloadTrigger(BaseTrigger):
    """Fires when the workload has ended or passed a deadline.

    :param run: The run's description.
    :param launched: The attempt that is waited for, which is the only one that `on_kill` may stop.
    """

    step = "wait"

    def __init__(self, run: dict[str, Any], launched: dict[str, Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._arguments = {"run": run, "launched": launched}
        self._run, self._launched = Run.model_validate(run), Launched.model_validate(launched)

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__name__}", self._arguments

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._run.name}>"  # The default prints the recipe, and any secret in it.

    async def follow(self, access: Access) -> None:
        await wait(self._run, access)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        try:
            await self.follow(await ClusterHook(self._run.cluster).aaccess())
        except Exception as error:
            yield TriggerEvent({"error": explain(error), "is_final": isinstance(error, RunError)})
        else:
            yield TriggerEvent({"is_over": True})

    async def on_kill(self) -> None:
        await abandon(self._run, await ClusterHook(self._run.cluster).aaccess(), self._launched, self.step)


class SweepTrigger(WorkloadTrigger):
    """Saves each point of a sweep as it ends, and fires when the sweep is over."""

    step = "load"

    async def follow(self, access: Access) -> None:
        await follow_load(self._run, access)
