"""Operators that measure, store and judge."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from benchwatch.model.errors import RunError
from benchwatch.operators.base import RunOperator, retrying_only_what_may_pass, with_retries

if TYPE_CHECKING:
    from airflow.sdk import Context

    from benchwatch.model.run import Run


class ParseMetricsOperator(RunOperator):
    """Returns the metrics of what was collected, or None if the workload failed. Fails if they are invalid."""

    step = "parse"
    defaults = {"trigger_rule": "all_done"}

    def perform(self, run: Run) -> dict[str, Any] | None:
        from benchwatch.steps.parse import parse, why_invalid

        measurement = parse(run)
        if measurement and not measurement.valid:
            raise RunError(why_invalid(run, measurement))
        return measurement.metrics.model_dump() if measurement else None


class RecordResultOperator(RunOperator):
    """Writes the run's row to SQLite or BigQuery, whatever came before, and returns it. Twice leaves one row."""

    step = "record"
    # BigQuery runs two merges into a table at a time, and refuses more than twenty that wait.
    defaults = {"trigger_rule": "all_done", "max_active_tis_per_dag": 2}

    def perform(self, run: Run) -> dict[str, Any]:
        from benchwatch.steps.record import record

        row = record(run)
        for warning in row.warnings:
            self.log.warning("%s", warning)
        return row.model_dump(mode="json")


class JudgeOperator(BaseOperator):
    """Stores the runs' verdicts, and fails on a regression, a failed run, a failed release or a missing plan.

    Make it the DAG's only leaf, so that it decides the DAG run's state.

    :param runs: A plan's output, one run, or a list of runs.
    :param refusals: The `refusals` XCom of `PlanNightlyOperator`.
    """

    template_fields: Sequence[str] = ("runs", "refusals")

    def __init__(self, *, runs: Any, refusals: Any = None, **kwargs: Any) -> None:
        super().__init__(**with_retries({"trigger_rule": "all_done", **kwargs}))
        self.runs, self.refusals = runs, refusals

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        from airflow.sdk.exceptions import XComNotFound

        try:
            super().render_template_fields(context, jinja_env)
        except XComNotFound:  # The plan failed, which `execute` reports.
            self.refusals = None

    def execute(self, context: Context) -> None:
        from benchwatch.model.run import Refusal, Run
        from benchwatch.steps.judge import judge

        described = [self.runs] if self.runs is None or isinstance(self.runs, dict) else list(self.runs)
        runs = [Run.model_validate(run) for run in described if run]
        with retrying_only_what_may_pass():
            judgement = judge(runs, [Refusal.model_validate(refusal) for refusal in self.refusals or []])
            for row in judgement.rows:
                if row.verdict:
                    self.log.info("%s is %s: %s", row.title, row.verdict, row.verdict_detail)
            unplanned = ["There is no plan: see the log of the task that makes it."] * (len(runs) < len(described))
            if problems := [*unplanned, *judgement.regressions, *judgement.failures]:
                raise RunError("\n".join(problems))
