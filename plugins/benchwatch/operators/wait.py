"""The deferred wait."""

from __future__ import annotations

import datetime as dt
from typing import TYPE_CHECKING, Any

from benchwatch.model.errors import ServiceError
from benchwatch.operators.base import RunOperator, retrying_only_what_may_pass

if TYPE_CHECKING:
    from airflow.sdk import Context

    from benchwatch.model.run import Run

# The trigger keeps the run's deadlines. This only ends a wait that no triggerer takes up.
_MARGIN_S = 300


class WaitOperator(RunOperator):
    """Looks once, then defers until the workload has ended or passed a deadline. Fails unless it succeeded."""

    step = "wait"

    def perform(self, run: Run) -> None:
        from benchwatch.model.notes import Launched, now
        from benchwatch.steps.journal import Journal
        from benchwatch.steps.wait import require_success, wait
        from benchwatch.triggers.workload import WorkloadTrigger

        journal = Journal(run)
        with journal.step(self.step):
            status, launched = self.complete(wait(run, self.access(run), once=True)), journal.read(Launched)
        if status.is_over or launched is None:
            require_success(status)
            return
        limits = dt.timedelta(seconds=run.recipe.queue_timeout + run.recipe.timeout)
        self.defer(
            trigger=WorkloadTrigger(self.run, launched.model_dump(mode="json")),
            method_name="execute_complete",
            timeout=max(launched.at + limits - now(), dt.timedelta()) + dt.timedelta(seconds=_MARGIN_S),
        )

    def execute_complete(self, context: Context, event: dict[str, Any]) -> None:
        """The status is read again: the event only says when."""
        from benchwatch.steps.journal import Journal

        with retrying_only_what_may_pass():
            run = self.described()
            if "error" in event:
                with Journal(run).noting_failure(self.step):
                    raise ServiceError(event["error"])
            self.perform(run)
