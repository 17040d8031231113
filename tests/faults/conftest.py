"""One Airflow for all cells. Each has a namespace, a bucket prefix and a dataset of its own, behind proxies."""

import json
import os
import secrets
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from benchwatch.artifacts import open_store
from benchwatch.results import open_results
from tests.support.deployment import RUNS, Deployment
from tests.support.lab import named_by, require_emulator
from tests.support.project import eventually
from tests.support.proxies import HttpProxy, Relay
from tests.support.serving import IDLE_AIPERF
from tests.support.witness import Witness

BUDGET = 4
GATE = "until [ -e /dev/shm/go ]; do sleep 0.2; done"


@pytest.fixture(scope="module")
def world(kubernetes, tmp_path_factory):
    folder, variables = tmp_path_factory.mktemp("faults"), ("STORAGE_EMULATOR_HOST", "BIGQUERY_EMULATOR_HOST")
    for variable in variables:
        require_emulator(variable)
    with ExitStack() as stack:
        proxies = {variable: stack.enter_context(HttpProxy(os.environ[variable])) for variable in variables}
        extra = {"kube_config_path": str(folder / "project/kubeconfig")}
        env = {
            **{variable: proxy.url for variable, proxy in proxies.items()},
            "BENCHWATCH_SITE": str(folder / "project/site.yaml"),
            "AIRFLOW_CONN_LAB": json.dumps({"conn_type": "kubernetes", "extra": extra}),
            # Airflow's own patience with a worker that has died along with its scheduler: 5 minutes by default.
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "45",
        }
        airflow = Deployment(folder / "airflow", slots=2, env=env)
        stack.callback(airflow.stop)
        airflow.start()
        gcs, bigquery = proxies.values()
        yield SimpleNamespace(airflow=airflow, gcs=gcs, bigquery=bigquery, current=folder / "project")


class Night:
    """The nightly DAG over a trainer and a server of two GPUs each."""

    def __init__(self, world, project, serving, lab, relay, witness):
        self.airflow, self.gcs, self.bigquery = world.airflow, world.gcs, world.bigquery
        self.project, self.serving, self.lab, self.api_server, self.witness = project, serving, lab, relay, witness
        self.id, self._let_go = secrets.token_hex(4), set()

    def start(self, gate=GATE, gpus=2, timeout="15m"):
        """The trainer waits at the gate before its steps, and the sweep before its second point."""
        keys = {"campaigns": "nightly", "timeout": timeout, "queue_timeout": "15m"}
        self.project.helm_recipe("train", {"BEFORE": gate}, {"workload.gpus": gpus}, **keys)
        self.serving.deployed("serve", gpus=gpus, load={"env": {"AT_2": gate, "BULK_BYTES": 10}}, **keys)
        self.airflow.api("POST", RUNS, dag_run_id=self.id, logical_date=None)

    def _at_the_gate(self):
        pods = [pod for pod in self.lab.get("pods") if pod["status"]["phase"] == "Running"]
        names = {pod["metadata"]["name"] for pod in pods if not pod["metadata"].get("deletionTimestamp")}
        gated = {name for name in names - self._let_go if name.startswith("train") or "-load" in name}
        return len(gated) == 2 and gated

    def until_both_are_deferred(self):
        eventually(lambda: self.airflow.tasks(self.id, "load").get("serve", {}).get("state") == "deferred", 400, 1)
        self.airflow.reaches(self.id, "wait", train="deferred", serve="success")
        artifacts = open_store(self.project.settings["artifacts"])
        eventually(lambda: any(entry.path.endswith("result.json") for entry in artifacts.entries()))
        self._held = eventually(self._at_the_gate)

    def forget_the_pods(self):
        self._let_go |= self._held

    def open_the_gates(self):
        for pod in eventually(self._at_the_gate, 400, 2):
            self.lab.kubectl("exec", pod, "--", "touch", "/dev/shm/go")

    def gpu_pods(self):
        return [pod for pod in self.lab.get("pods") if "benchwatch/role" not in pod["metadata"]["labels"]]

    def mark(self, state, **tasks):
        for recipe, task in tasks.items():
            index = self.airflow.tasks(self.id, "open")[recipe]["map_index"]
            self.airflow.api("PATCH", f"{RUNS}/{self.id}/taskInstances/benchmark.{task}/{index}", new_state=state)

    def ending(self):
        def state():
            found = self.airflow.api("GET", f"{RUNS}/{self.id}")["state"]
            return found in ("success", "failed") and found

        return eventually(state, 900, pause_s=1)

    def ends(self, state="success", train="ok", serve="ok ok ok", reason="", launches=1):
        """What every cell must show. The table is read without benchwatch's own removal of duplicates."""
        ending, store = self.ending(), open_results(self.project.settings["results"])
        rows = [*store._query(f"SELECT * FROM `{store.project}.{store.dataset}.results` ORDER BY recipe DESC, point")]
        reasons = [row["reason"] for row in rows]
        assert [row["status"] for row in rows] == [train, *serve.split()], reasons
        assert all(reason in row["reason"] for row in rows if row["status"] == "failed"), reasons
        assert rows[0]["step_time_s"] == (0.5 if train == "ok" else None)
        assert [row["released"] for row in rows] == [True] * 4
        assert (self.witness.launches("train"), self.witness.launches("serve")) == (launches, launches)
        assert self.witness.launches("serve", "load0") == launches
        assert 0 < self.witness.most_gpus <= BUDGET
        assert (self.lab.leftovers(), ending) == ([], state)
        return rows


@pytest.fixture
def night(world, project, serving, lab, bucket, dataset):
    config = lab.kubeconfig()
    cluster = config["clusters"][0]["cluster"]
    with Relay(cluster["server"]) as relay, Witness(lab) as witness:
        cluster["server"] = relay.url
        project.write("kubeconfig", json.dumps(config))
        project.cluster("lab", conn_id="lab", context=config["current-context"], gpu_budget=BUDGET)
        project.site(artifacts=bucket, results=dataset, clusters={"lab": project.settings["clusters"]["lab"]})
        serving.aiperf("lab", image=named_by("PYTHON_IMAGE"), command=IDLE_AIPERF)
        world.current.unlink(missing_ok=True)
        world.current.symlink_to(project.folder)
        world.gcs.refusal = world.bigquery.refusal = lambda request: None
        yield Night(world, project, serving, lab, relay, witness)
