"""Runs DAGs in this process, with `dag.test()`."""

import datetime as dt
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import ROOT


class DagRun:
    def __init__(self, dag, date, conf):
        self.errors = {}
        for task in (task for task in dag.tasks if not task.is_mapped):
            task.retry_delay = dt.timedelta()
            task.on_failure_callback = [self._note_error]
        run = dag.test(logical_date=date, run_conf=conf)
        self.state, self.run_id = str(run.state), run.run_id
        self.instances = run.get_task_instances()

    def _note_error(self, context):
        self.errors[context["task"].task_id] = str(context["exception"])

    def states(self, task):
        return sorted(str(each.state) for each in self.instances if each.task_id.removeprefix("benchmark.") == task)

    def xcom(self, task, key="return_value"):
        return self.instances[0].xcom_pull(task, key=key)


class Airflow:
    def __init__(self):
        self.dags = Path(os.environ["AIRFLOW_HOME"], "dags")
        shutil.copytree(ROOT / "dags", self.dags)
        subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True, capture_output=True)

    def load(self, dag_id, source=None):
        from airflow.dag_processing.dagbag import DagBag

        file = self.dags / f"{dag_id}.py"
        if source:
            file.write_text(source)
        bag = DagBag(file)
        assert not bag.import_errors
        return bag.dags[dag_id]

    def run(self, dag_id="benchwatch_nightly", day=1, source=None, **conf):
        date = day and dt.datetime(2026, 3, day, 3, tzinfo=dt.UTC)
        return DagRun(self.load(dag_id, source), date, conf)


@pytest.fixture(scope="session")
def airflow():
    return Airflow()
