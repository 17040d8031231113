"""The operators that are a run's setup and teardown."""

from __future__ import annotations

from typing import TYPE_CHECKING

from benchwatch.model.errors import BenchwatchError
from benchwatch.operators.base import RunOperator

if TYPE_CHECKING:
    from benchwatch.model.run import Run


class OpenRunOperator(RunOperator):
    """Writes the run's description to its folder, and starts nothing. Make it the setup of `ReleaseOperator`."""

    step = "open"

    def perform(self, run: Run) -> None:
        from benchwatch.steps.open import open_run

        open_run(run)


class ReleaseOperator(RunOperator):
    """Removes all that the run started, and succeeds if nothing is there. Make it a teardown."""

    step = "release"

    def perform(self, run: Run) -> None:
        from benchwatch.steps.record import record_if_failed
        from benchwatch.steps.release import release

        try:
            self.complete(release(run, self.access(run)))
        finally:
            try:  # When a whole DAG run is marked failed, only its teardowns still run.
                record_if_failed(run)
            except BenchwatchError as error:
                self.log.warning(
                    "The failed run's rows could not be written yet, so a later task will write them: %s", error
                )

    def on_kill(self) -> None:
        """Let the release finish even if its task is killed, because it frees the GPUs."""
