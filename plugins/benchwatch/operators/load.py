"""The operator that puts a server under load."""

from __future__ import annotations

from typing import TYPE_CHECKING

from benchwatch.operators.wait import DeferringOperator

if TYPE_CHECKING:
    from benchwatch.model.run import Run


class AiperfOperator(DeferringOperator):
    """Sweeps the ready server with aiperf, as one Job or process, and defers until that ends.

    A retry measures only the points that are missing. For a run without a load it returns at once.
    """

    step = "load"

    def perform(self, run: Run) -> None:
        from benchwatch.runs.run_state import RunState
        from benchwatch.steps.load import start_load
        from benchwatch.triggers.workload import SweepTrigger

        if run.recipe.load:
            with RunState(run).step(self.step):
                is_under_way = self.complete(start_load(run, self.access(run)))
            if is_under_way:
                self.defer_to(SweepTrigger, run)
