"""Waits for room in a cluster's GPU budget without holding a worker."""

from typing import Any

from benchwatch.clusters.access import Access
from benchwatch.model.run_state import Queued
from benchwatch.runs.admission import wait_for_admission
from benchwatch.steps.cancel import cancel_admission
from benchwatch.triggers.base import RunTrigger


class AdmissionTrigger(RunTrigger):
    """Fires when the run is admitted to the GPU budget, or when it has waited for too long.

    :param run: The run's description.
    :param queued: The attempt that waits, which is the only one whose place `on_kill` may give up.
    """

    import_path = "benchwatch.triggers.turn.TurnTrigger"

    def __init__(self, run: dict[str, Any], queued: dict[str, Any]) -> None:
        super().__init__(run, queued=queued)
        self._queued = Queued.model_validate(queued)

    async def follow(self, access: Access) -> None:
        await wait_for_admission(self._run, access)

    async def on_kill(self) -> None:
        await cancel_admission(self._run, await self.access(), self._queued)
