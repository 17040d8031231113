"""An evicted run is tried once more, and only once. The evictions are pretended, on a local cluster."""

import pytest

from benchwatch.launchers.command import CommandLauncher
from benchwatch.model.run_state import Status
from tests.support.project import column


def evict(monkeypatch, times):
    """Evict the first attempts, and return a list that fills with all attempts that are waited for."""
    observe, attempts = CommandLauncher.observe, []

    async def evicted():
        yield Status(state="running", eviction="its node was drained").failed("its node was drained")

    def observed(launcher, launched, *, save_logs):
        if launched.attempt not in attempts:
            attempts.append(launched.attempt)
        return evicted() if launched.attempt in attempts[:times] else observe(launcher, launched, save_logs=save_logs)

    monkeypatch.setattr(CommandLauncher, "observe", observed)
    return attempts


@pytest.mark.parametrize(
    "command", [["run", "demo"], ["nightly"], ["backfill", "demo", "--image", "demo:2026-03-01"]], ids=lambda c: c[0]
)
@pytest.mark.parametrize(("times", "outcome"), [(1, ("ok", False, 1)), (9, ("failed", True, 1))])
def test_a_command_tries_an_evicted_run_once_more(project, monkeypatch, command, times, outcome):
    project.recipe(image="demo:{{ ds }}", campaigns=["nightly"])
    attempts = evict(monkeypatch, times)
    project.cli(*command)
    assert (len(attempts), column(project.rows(), "status", "evicted", "evictions")) == (2, [outcome])


def test_a_dag_tries_an_evicted_run_once_more(airflow, project, monkeypatch):
    project.recipe(campaigns=["nightly"])
    attempts = evict(monkeypatch, 9)
    airflow.run()
    assert (len(attempts), column(project.rows(), "status", "evicted", "evictions")) == (2, [("failed", True, 1)])
