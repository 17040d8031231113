"""The nightly DAG under a real scheduler and triggerer, which `dag.test()` only imitates."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.project import ROOT, eventually

RUNS = "/dags/benchwatch_nightly/dagRuns"


class Deployment:
    """Its components listen on loopback alone. One worker slot shows that a wait holds none."""

    def __init__(self, home):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.home, self.url, self.processes = home, f"http://127.0.0.1:{port}", []
        connection = {"conn_type": "kubernetes", "extra": {"kube_config": Path(os.environ["KUBECONFIG"]).read_text()}}
        settings = {
            "CORE__DAGS_FOLDER": ROOT / "dags",
            "CORE__PLUGINS_FOLDER": ROOT / "plugins",
            "CORE__PARALLELISM": 1,
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": True,
            "API__HOST": "127.0.0.1",
            "API__PORT": port,
            "API__BASE_URL": self.url,
            "SCHEDULER__USE_JOB_SCHEDULE": False,
        }
        self.env = {**os.environ, **{f"AIRFLOW__{name}": str(value) for name, value in settings.items()}}
        self.env |= {"AIRFLOW_HOME": str(home), "KUBECONFIG": os.devnull}
        self.command("db", "migrate")
        self.command("connections", "add", "lab", "--conn-json", json.dumps(connection))

    def command(self, *words):
        subprocess.run([sys.executable, "-m", "airflow", *words], env=self.env, check=True, capture_output=True)

    def start(self):
        for part in ("api-server", "dag-processor", "scheduler --skip-serve-logs", "triggerer --skip-serve-logs"):
            with (self.home / f"{part.split()[0]}.out").open("w") as log:
                command = [sys.executable, "-m", "airflow", *part.split()]
                self.processes.append(subprocess.Popen(command, env=self.env, stdout=log, stderr=log, process_group=0))
        self.token = eventually(self._login)
        eventually(lambda: self.api("GET", "/dags")["dags"])
        self.api("PATCH", "/dags/benchwatch_nightly", is_paused=False)

    def _login(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/auth/token", trust_env=False).json()["access_token"]

    def api(self, method, path, **body):
        headers = {"Authorization": f"Bearer {self.token}"}
        url = f"{self.url}/api/v2{path}"
        response = httpx.request(method, url, json=body or None, headers=headers, timeout=60, trust_env=False)
        assert response.is_success, response.text
        return response.json()

    def tasks(self, run, task):
        """By recipe."""
        instances = self.api("GET", f"{RUNS}/{run}/taskInstances?task_id=benchmark.{task}")["task_instances"]
        return {(each["rendered_map_index"] or "?").split()[0]: each for each in instances}

    def reaches(self, run, task, **states):
        return eventually(lambda: {name: ti["state"] for name, ti in self.tasks(run, task).items()} == states, 300)

    def stop(self):
        family = [child for each in self.processes for child in psutil.Process(each.pid).children(recursive=True)]
        for process in [*self.processes, *family]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        for process in self.processes:
            process.wait()


@pytest.fixture
def deployment(lab, project, tmp_path):
    project.site(clusters={"lab": project.settings["clusters"]["lab"] | {"conn_id": "lab"}})
    made = Deployment(tmp_path / "airflow")
    try:
        made.start()
        yield made
    finally:
        made.stop()


def test_waits_defer_and_whatever_is_stopped_by_hand_is_released(deployment, project, lab):
    env = {"BEFORE": 'echo "$HF_TOKEN"; until [ -e /dev/shm/go ]; do sleep 0.2; done', "HF_TOKEN": "very-private"}
    for name in ("finishes", "stopped"):
        project.helm_recipe(name, env, campaigns=["nightly"], timeout="10m")
    plugins = deployment.api("GET", "/plugins")["plugins"]
    assert [plugin["name"] for plugin in plugins].count("benchwatch") == 1
    assert deployment.api("GET", "/plugins/importErrors")["import_errors"] == []
    assert "benchwatch" in {each["package_name"] for each in deployment.api("GET", "/providers")["providers"]}

    deployment.api("POST", RUNS, dag_run_id="one", logical_date="2026-03-01T03:00:00Z")
    deployment.reaches("one", "wait", finishes="deferred", stopped="deferred")
    index = deployment.tasks("one", "wait")["stopped"]["map_index"]
    deployment.api("PATCH", f"{RUNS}/one/taskInstances/benchmark.wait/{index}", new_state="failed")
    eventually(lambda: not [name for name in lab.leftovers() if "stopped" in name])
    [pod] = lab.running_pods()
    lab.kubectl("exec", pod["metadata"]["name"], "--", "touch", "/dev/shm/go")
    eventually(lambda: deployment.api("GET", f"{RUNS}/one")["state"] == "failed", 300)
    finished, stopped = project.rows()
    assert (finished["status"], finished["metrics"]["step_time_s"], finished["released"]) == ("ok", 0.5, True)
    assert (stopped["status"], "stopped" in stopped["reason"], stopped["released"]) == ("failed", True, True)
    assert lab.leftovers() == []

    (project.folder / "recipes/finishes.yaml").unlink()
    deployment.api("POST", RUNS, dag_run_id="two", logical_date="2026-03-02T03:00:00Z")
    deployment.reaches("two", "wait", stopped="deferred")
    deployment.api("PATCH", f"{RUNS}/two", state="failed")
    deployment.reaches("two", "release", stopped="success")
    assert [row["status"] for row in project.rows() if row["airflow_run_id"] == "two"] == ["failed"]
    assert lab.leftovers() == []

    logs = [file for file in deployment.home.rglob("*") if file.suffix in (".log", ".out") and file.is_file()]
    assert len(logs) > 20
    assert [file for file in logs if b"very-private" in file.read_bytes()] == []
    assert b"very-private" not in project.stored_bytes()


def test_sweeps_defer_and_one_that_is_stopped_by_hand_keeps_its_points(serving_lab, serving, deployment, project):
    serving.deployed("finishes", campaigns="nightly", load={"env": {"BULK_BYTES": 10}})
    serving.deployed("stopped", campaigns="nightly", load={"env": {"AT_2": "sleep 600", "BULK_BYTES": 10}})
    deployment.api("POST", RUNS, dag_run_id="one", logical_date="2026-03-01T03:00:00Z")
    deployment.reaches("one", "load", finishes="success", stopped="deferred")
    eventually(lambda: list(project.folder.glob("var/artifacts/stopped/*/points/*/result.json")))
    index = deployment.tasks("one", "load")["stopped"]["map_index"]
    deployment.api("PATCH", f"{RUNS}/one/taskInstances/benchmark.load/{index}", new_state="failed")
    eventually(lambda: deployment.api("GET", f"{RUNS}/one")["state"] == "failed", 300)
    assert [row["status"] for row in project.rows()] == ["ok", "ok", "ok", "ok", "failed", "not_run"]
    assert serving_lab.leftovers() == []
    assert list(project.folder.glob("var/artifacts/stopped/*/points/*-c1/profile_export.jsonl"))
