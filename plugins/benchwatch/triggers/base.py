"""What the triggers of a run share."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from benchwatch.clusters.access import Access
from benchwatch.hooks.cluster import ClusterHook
from benchwatch.model.errors import RunError, explain
from benchwatch.model.run import Run
from benchwatch.runs.run_state import OvertakenError


class RunTrigger(BaseTrigger):
    """Fires once `follow` has returned or raised."""

    def __init__(self, run: dict[str, Any], **notes: dict[str, Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._arguments, self._run = {"run": run, **notes}, Run.model_validate(run)

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__name__}", self._arguments

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._run.name}>"  # The default prints the recipe, and any secret in it.

    async def access(self) -> Access:
        return await ClusterHook(self._run.cluster).aaccess()

    async def follow(self, access: Access) -> None:
        raise NotImplementedError

    async def run(self) -> AsyncIterator[TriggerEvent]:
        try:
            with suppress(OvertakenError):
                await self.follow(await self.access())
        except Exception as error:
            yield TriggerEvent({"error": explain(error), "is_final": isinstance(error, RunError)})
        else:
            yield TriggerEvent({"is_over": True})
