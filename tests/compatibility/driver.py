"""Drives whichever benchwatch is installed, the release or today's, through its commands and operators."""

import datetime as dt
import io
import logging
import sys
import time
from collections import defaultdict
from contextlib import redirect_stdout, suppress
from importlib.metadata import entry_points
from types import SimpleNamespace
from unittest.mock import MagicMock, patch


def cli(*arguments, status=0):
    """Run a command in this process, check its exit status, and return what it printed."""
    [program] = entry_points(group="console_scripts", name="benchwatch")
    with patch.object(sys, "argv", ["benchwatch", *map(str, arguments)]), redirect_stdout(io.StringIO()) as output:
        try:
            program.load()()
        except SystemExit as ending:
            actual = ending.code or 0
        finally:
            logging.getLogger("benchwatch").handlers.clear()
    assert actual == status, f"{arguments} exited with {actual}, and printed: {output.getvalue()}"
    return output.getvalue()


class DagRunStandIn:
    """Executes operators one at a time without Airflow's database, and keeps their XComs by task and key."""

    def __init__(self, project, day, xcoms=None, **params):
        self.xcoms = defaultdict(dict, xcoms or {})
        self._project, self._params, self._date = project, params, dt.datetime(2026, 3, day, 3, tzinfo=dt.UTC)

    def context(self, task_id):
        names = {"dag_id": "benchwatch_nightly", "run_id": f"manual__{self._date:%Y-%m-%d}"}
        times = {"logical_date": self._date, "run_after": self._date, "start_date": None}
        instance = SimpleNamespace(
            **names,
            map_index=0,
            xcom_push=lambda key, value: self.xcoms[task_id].update({key: value}),
            xcom_pull=lambda task_ids, key="return_value": self.xcoms[task_ids].get(key),
            get_ti_count=lambda **_: 0,
        )
        return {
            "ti": instance,
            "dag": SimpleNamespace(**names, fileloc=str(self._project / "dags/dag.py")),
            "dag_run": SimpleNamespace(**names, **times, run_type="manual", clear_number=0, triggering_user_name="bob"),
            "params": self._params,
            "outlet_events": MagicMock(),
        }

    def execute(self, operator, task_id=None, **arguments):
        from benchwatch import operators

        task_id = task_id or operator
        returned = getattr(operators, operator)(task_id=task_id, **arguments).execute(self.context(task_id))
        self.xcoms[task_id]["return_value"] = returned
        return returned

    def benchmark(self, run):
        """Take a training run through all of its tasks."""
        from airflow.sdk.exceptions import TaskDeferred

        self.execute("OpenRunOperator", run=run)
        self.execute("LaunchOperator", run=run)
        while True:
            with suppress(TaskDeferred):
                self.execute("WaitOperator", run=run)
                break
            time.sleep(0.05)
        self.finish(run)

    def finish(self, run):
        """Execute the tasks that follow the wait."""
        for step in ("Aiperf", "CollectArtifacts", "Release", "ParseMetrics", "RecordResult"):
            self.execute(f"{step}Operator", run=run)
