"""The operators, wired the way the campaign DAGs use them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from airflow.sdk import XComArg, chain, task_group

from benchwatch.operators.artifacts import CollectArtifactsOperator
from benchwatch.operators.launch import LaunchOperator
from benchwatch.operators.lifecycle import OpenRunOperator, ReleaseOperator
from benchwatch.operators.load import AiperfOperator
from benchwatch.operators.plan import REFUSALS, PlanNightlyOperator
from benchwatch.operators.results import JudgeOperator, ParseMetricsOperator, RecordResultOperator
from benchwatch.operators.wait import WaitOperator

if TYPE_CHECKING:
    from airflow.sdk import TaskGroup

_INDEX_NAME = "{{ (task.run.recipe.name ~ ' ' ~ task.run.recipe.image)[:250] }}"


def plan_nightly(site: str | None = None) -> PlanNightlyOperator:
    return PlanNightlyOperator(task_id="plan", site=site)


def benchmark(plan: PlanNightlyOperator, group_id: str = "benchmark") -> TaskGroup:
    """The steps of a run, once for each run of the plan."""

    @task_group(group_id=group_id, default_args={"map_index_template": _INDEX_NAME})
    def steps(run: Any) -> None:
        setup = OpenRunOperator(task_id="open", run=run)
        release = ReleaseOperator(task_id="release", run=run).as_teardown(setups=setup)
        chain(
            setup,
            LaunchOperator(task_id="launch", run=run),
            WaitOperator(task_id="wait", run=run),
            AiperfOperator(task_id="load", run=run),
            CollectArtifactsOperator(task_id="collect", run=run),
            release,
            ParseMetricsOperator(task_id="parse", run=run),
            RecordResultOperator(task_id="record", run=run),
        )

    return cast("TaskGroup", steps.expand(run=plan.output))


def judge(plan: PlanNightlyOperator, benchmarks: TaskGroup) -> JudgeOperator:
    last = JudgeOperator(task_id="judge", runs=plan.output, refusals=XComArg(plan, REFUSALS))
    benchmarks >> last
    return last
