"""Many runs at once, on the lab's Kubernetes and under a real scheduler."""

import asyncio
import json
import shutil

import psutil
import pytest

from benchmarks.timing import seconds
from benchwatch.clusters.kubernetes.api import Api
from benchwatch.clusters.kubernetes.objects import RUN_LABEL
from benchwatch.model.clock import now
from benchwatch.model.run_state import Launched, Status, Workload
from benchwatch.runs.run_state import RunState
from benchwatch.triggers.workload import WorkloadTrigger
from tests.support.compose import postgres
from tests.support.deployment import Deployment
from tests.support.project import ROOT

EMPTY_GRAPH = """
import datetime as dt
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import DAG, BaseOperator, chain, task_group

class Nothing(BaseOperator):
    template_fields = ("run",)
    def __init__(self, run=None, gives=None, **keys):
        super().__init__(**keys)
        self.run, self.gives = run, gives
    def execute(self, context):
        # Airflow fails a task that is back within one loop of the scheduler, and here a loop takes seconds.
        if self.task_id.endswith("wait") and context["ti"].try_number == 1:
            self.defer(trigger=TimeDeltaTrigger(dt.timedelta(seconds=15)), method_name="back")
        return self.gives
    def back(self, context, event):
        pass

def steps(run):
    tasks = [Nothing(task_id=name, run=run) for name in "open launch wait load collect release parse record".split()]
    tasks[5].as_teardown(setups=tasks[0])
    chain(*tasks)

with DAG("benchwatch_empty", default_args={"retries": 4, "retry_delay": dt.timedelta(seconds=20)}):
    plan, again = Nothing(task_id="plan", gives=list(range(RUNS))), Nothing(task_id="plan_reruns", gives=[])
    first, second = (task_group(f"after_{own.task_id}")(steps).expand(run=own.output) for own in (plan, again))
    chain(first, again, second, Nothing(task_id="judge", trigger_rule="all_done"))
"""


def test_waiting_runs(project, lab, holds, monkeypatch, scale):
    """Their triggers, in one loop as in the triggerer, for Jobs that a queue keeps suspended."""
    project.helm_recipe(queue_timeout="1h")
    (pattern, _), requests, real = project.planned(), [], Api._response
    monkeypatch.setattr(Api, "_response", lambda *given: requests.append(1) or real(*given))
    pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "busybox:local"}]}}

    async def wait_for(jobs):
        triggers, runs = [], []
        for own in (job["metadata"] for job in jobs):
            runs.append(run := pattern.with_(name=own["name"], folder=f"{pattern.folder}-{len(jobs)}-{own['name']}"))
            workload = Workload(kind="Job", name=own["name"], uid=own["uid"])
            RunState(run).write(launched := Launched(attempt="a", at=now(), complete=True, workloads=[workload]))
            triggers.append(WorkloadTrigger(run.model_dump(mode="json"), launched.model_dump(mode="json")))
        requests.clear()
        waits = [asyncio.ensure_future(anext(trigger.run())) for trigger in triggers]
        await asyncio.sleep(60)
        counts = len(requests), 1 + len(psutil.Process().children(recursive=True))
        assert not any(each.done() for each in waits)
        assert all("suspended" in RunState(run).read(Status).reason for run in runs)
        for each in waits:
            each.cancel()
        await asyncio.wait(waits)
        return counts

    names = [f"run-{number}" for number in range(round(200 * scale))]
    job = {"apiVersion": "batch/v1", "kind": "Job", "spec": {"suspend": True, "template": pod}}
    items = [job | {"metadata": {"name": name, "labels": {RUN_LABEL: name}}} for name in names]
    lab.kubectl("create", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    jobs = lab.get("jobs")
    one, many = (asyncio.run(wait_for(each)) for each in (jobs[:1], jobs))
    holds(f"requests in a minute, in the {one[0]} of one run", many[0] / one[0], 1)
    holds("processes, in those of one run", many[1] / one[1], 1)


@pytest.fixture
def database():
    """SQLite does not take this many tasks at once."""
    with postgres("airflow", "airflow", "airflow") as port:
        yield f"postgresql+psycopg2://airflow:airflow@127.0.0.1:{port}/airflow"


def test_a_backfill_under_a_scheduler(project, database, tmp_path, holds, scale):
    runs, dags = round(100 * scale), tmp_path / "dags"
    (tmp_path / "airflow").mkdir()
    shutil.copytree(ROOT / "dags", dags)
    (dags / "benchwatch_janitor.py").write_text(EMPTY_GRAPH.replace("RUNS", str(runs)))
    project.recipe()
    env = {"AIRFLOW__CORE__DAGS_FOLDER": str(dags), "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database}
    airflow = Deployment(tmp_path / "airflow", slots=8, env=env, is_preloaded=False)

    def took(campaign, **conf):
        airflow.trigger(campaign, **conf)
        found = seconds(lambda: airflow.settled(campaign, within_s=200 * runs))
        assert airflow.settled(campaign) == ["success"]
        return found

    try:
        airflow.start()
        empty = took("empty")
        ours = took("backfill", recipes=["demo"], images=[f"demo:{number}" for number in range(runs)])
    finally:
        airflow.stop()
    assert [row["status"] for row in project.rows()] == ["ok"] * runs
    holds(f"time, in the empty graph's {empty:.0f} s", ours / empty, 1.5)
