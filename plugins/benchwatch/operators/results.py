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
    """Returns the metrics of what was collected, by point; none if the workload failed. Fails if any are invalid."""

    step = "parse"
    defaults = {"trigger_rule": "all_done"}

    def perform(self, run: Run) -> dict[str, Any]:
        from benchwatch.steps.parse import parse

        points = parse(run)
        if problems := [f"{point}: {problem}" for point, each in points.items() for problem in each.problems]:
            raise RunError("\n".join(problems))
        return {point: each.metrics.model_dump(exclude_none=True) for point, each in points.items()}


class RecordResultOperator(RunOperator):
    """Writes the run's rows to SQLite or BigQuery, whatever came before, and returns them. It can be repeated."""

    step = "record"
    # BigQuery runs two merges into a table at a time, and refuses more than twenty that wait.
    defaults = {"trigger_rule": "all_done", "max_active_tis_per_dag": 2}

    def perform(self, run: Run) -> list[dict[str, Any]]:
        from benchwatch.steps.record import record

        rows = record(run)
        for warning in dict.fromkeys(warning for row in rows for warning in row.warnings):
            self.log.warning("%s", warning)
        return [row.model_dump(mode="json") for row in rows]


class JudgeOperator(BaseOperator):
    """Stores verdicts, and fails on a regression, a missed SLO, a failed run or release, or a missing plan.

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
