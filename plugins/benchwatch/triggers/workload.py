"""Waits for a run's workload without holding a worker."""

from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from benchwatch.hooks.cluster import ClusterHook
from benchwatch.model.errors import explain
from benchwatch.model.notes import Launched
from benchwatch.model.run import Run
from benchwatch.steps.abandon import abandon
from benchwatch.steps.wait import wait


class WorkloadTrigger(BaseTrigger):
    """Fires when the workload has ended or passed a deadline.

    :param run: The run's description.
    :param launched: The attempt that is waited for, which is the only one that `on_kill` may stop.
    """

    def __init__(self, run: dict[str, Any], launched: dict[str, Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._arguments = {"run": run, "launched": launched}
        self._run, self._launched = Run.model_validate(run), Launched.model_validate(launched)

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__name__}", self._arguments

    def __repr__(self) -> str:
        return f"<WorkloadTrigger {self._run.name}>"  # The default prints the recipe, and any secret in it.

    async def run(self) -> AsyncIterator[TriggerEvent]:
        try:
            status = await wait(self._run, await ClusterHook(self._run.cluster).aaccess())
        except Exception as error:
            yield TriggerEvent({"error": explain(error)})
        else:
            yield TriggerEvent({"state": status.state})

    async def on_kill(self) -> None:
        access = await ClusterHook(self._run.cluster).aaccess()
        await abandon(self._run, access, self._launched, "its wait task was stopped in Airflow")
