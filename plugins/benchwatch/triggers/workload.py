"""Waits for a run's workload without holding a worker."""

from typing import Any

from benchwatch.clusters.access import Access
from benchwatch.model.run_state import Launched
from benchwatch.steps.cancel import cancel
from benchwatch.steps.load import follow_load
from benchwatch.steps.wait import wait
from benchwatch.triggers.base import RunTrigger


class WorkloadTrigger(RunTrigger):
    """Fires when the workload has ended or passed a deadline.

    :param run: The run's description.
    :param launched: The attempt to wait for. The trigger can outlive a cleared task, so it stops no other attempt.
    """

    import_path = "benchwatch.triggers.workload.WorkloadTrigger"
    step = "wait"

    def __init__(self, run: dict[str, Any], launched: dict[str, Any]) -> None:
        super().__init__(run, launched=launched)
        self._launched = Launched.model_validate(launched)

    async def follow(self, access: Access) -> None:
        await wait(self._run, access, only_for=self._launched)

    async def on_kill(self) -> None:
        await cancel(self._run, await self.access(), self._launched, self.step)


class SweepTrigger(WorkloadTrigger):
    """Saves each point of a sweep as it ends, and fires when the sweep is over."""

    import_path = "benchwatch.triggers.workload.SweepTrigger"
    step = "load"

    async def follow(self, access: Access) -> None:
        await follow_load(self._run, access, only_for=self._launched)
