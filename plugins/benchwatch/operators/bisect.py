"""Starts a run of the bisection DAG."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import DagRunTriggerException

from benchwatch.operators.base import with_retries

if TYPE_CHECKING:
    from airflow.sdk import Context

BISECT_DAG = "benchwatch_bisect"


class StartBisectOperator(BaseOperator):
    """Skips if that DAG run exists. Unlike `TriggerDagRunOperator`, it does not load Airflow's database models.

    :param start: `{run_id, conf}`, or empty to start nothing.
    :param bisect_dag_id: The DAG to trigger.
    """

    template_fields: Sequence[str] = ("start",)

    def __init__(self, *, start: Any, bisect_dag_id: str = BISECT_DAG, **kwargs: Any) -> None:
        super().__init__(**with_retries(kwargs))
        self.start, self.bisect_dag_id = start, bisect_dag_id

    def execute(self, context: Context) -> None:
        if self.start:
            raise DagRunTriggerException(
                trigger_dag_id=self.bisect_dag_id,
                dag_run_id=self.start["run_id"],
                conf=self.start["conf"],
                reset_dag_run=False,
                skip_when_already_exists=True,
                wait_for_completion=False,
                allowed_states=[],
                failed_states=[],
                poke_interval=0,
                deferrable=False,
            )
