"""The DAGs, the inline runner and the janitor all take a run through the same steps in the same order."""

import asyncio

import pytest

from benchwatch.campaigns import inline_runner
from benchwatch.model.errors import RunError, ServiceError
from benchwatch.steps.order import run_step
from benchwatch.upkeep import dead_runs

CLEAN_UP = ["collect", "release", "parse", "record"]


def watch_steps(monkeypatch, module, failing=None, error=RunError):
    """Return a list that fills with the steps which `module` runs. The `failing` step raises instead of running."""
    steps = []

    async def watched(step, run, access):
        steps.append(step)
        if step == failing:
            raise error(f"{step} broke")
        await run_step(step, run, access)

    monkeypatch.setattr(module, "run_step", watched)
    return steps


def abandoned_after(project, *steps):
    project.recipe()
    run, access = project.planned()
    for step in steps:
        asyncio.run(run_step(step, run, access))
    return run, access


def test_a_dag_chains_the_steps_with_their_trigger_rules_and_teardown():
    from airflow.sdk import DAG

    from benchwatch.operators import benchmark, plan_nightly

    with DAG("wired") as dag:
        benchmark(plan_nightly())
    tasks = {task.task_id.removeprefix("benchmark."): task for task in dag.tasks if task.task_id != "plan"}
    wiring = {
        name: (task.trigger_rule.value, sorted(each.removeprefix("benchmark.") for each in task.downstream_task_ids))
        for name, task in tasks.items()
    }
    assert wiring == {
        "open": ("all_success", ["launch", "release"]),
        "launch": ("all_success", ["wait"]),
        "wait": ("all_success", ["load"]),
        "load": ("all_success", ["collect"]),
        "collect": ("all_done", ["release"]),
        "release": ("all_done_setup_success", ["parse"]),
        "parse": ("all_done", ["record"]),
        "record": ("all_done", []),
    }
    assert [name for name, task in tasks.items() if task.is_setup] == ["open"]
    assert [name for name, task in tasks.items() if task.is_teardown] == ["release"]


@pytest.mark.parametrize(
    ("failing", "expected"),
    [
        (None, ["open", "launch", "wait", "load", *CLEAN_UP]),
        ("launch", ["open", "launch", "collect", "parse", "record"]),  # Nothing reached the cluster to be released.
        ("wait", ["open", "launch", "wait", *CLEAN_UP]),
        ("collect", ["open", "launch", "wait", "load", *CLEAN_UP]),
        ("parse", ["open", "launch", "wait", "load", *CLEAN_UP]),
    ],
)
def test_after_a_failure_a_command_runs_only_the_clean_up_steps(project, monkeypatch, failing, expected):
    project.recipe()
    steps = watch_steps(monkeypatch, inline_runner, failing)
    project.run()
    assert (steps, len(project.rows()), project.processes()) == (expected, 1, [])


def test_a_job_goes_through_the_same_steps_as_training(project, monkeypatch):
    metrics = {"bandwidth": {"pattern": r"busbw (\d+)", "better": "higher"}}
    launch = {"command": ["echo", "busbw 42"]}
    project.write("recipes/demo.yaml", {"kind": "job", "cluster": "local", "launch": launch, "metrics": metrics})
    steps = watch_steps(monkeypatch, inline_runner)
    _, row = project.run()
    assert (row["status"], row["metrics"]["bandwidth"]) == ("ok", 42)
    assert steps == ["open", "launch", "wait", "load", *CLEAN_UP]


def test_a_workload_that_failed_is_not_put_under_load(project, monkeypatch):
    project.recipe(env={"BEFORE": "exit 7"})
    steps = watch_steps(monkeypatch, inline_runner)
    assert (project.run()[1]["status"], steps) == ("failed", ["open", "launch", "wait", *CLEAN_UP])


@pytest.mark.parametrize(("done", "expected"), [([], CLEAN_UP), (["collect", "release"], ["parse", "record"])])
def test_the_janitor_runs_the_steps_that_a_dead_run_had_left(project, monkeypatch, done, expected):
    run, access = abandoned_after(project, "open", "launch", "wait", *done)
    steps = watch_steps(monkeypatch, dead_runs)
    [row] = asyncio.run(dead_runs.finish(run, access, "its DAG run has ended"))
    assert (steps, row.status, row.released) == (expected, "ok", True)


def test_the_janitor_goes_on_after_a_failed_collect_but_leaves_an_unreleased_run_open(project, monkeypatch):
    run, access = abandoned_after(project, "open", "launch", "wait")
    watch_steps(monkeypatch, dead_runs, "release", ServiceError)
    with pytest.raises(ServiceError, match="release broke"):
        asyncio.run(dead_runs.finish(run, access, "its DAG run has ended"))
    assert project.rows() == []

    steps = watch_steps(monkeypatch, dead_runs, "collect", ServiceError)
    [row] = asyncio.run(dead_runs.finish(run, access, "its DAG run has ended"))
    assert (steps, row.released) == (CLEAN_UP, True)
