"""A real scheduler, triggerer, DAG processor and API server over the shipped DAGs."""

import base64
import os
import secrets
import signal
import subprocess
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.support.airflow import airflow_command, copy_migrated_database
from tests.support.project import ROOT, eventually
from tests.support.registry import free_port

RUNS = "/dags/benchwatch_nightly/dagRuns"
# Tasks are forked from the scheduler, and would each spend longer on these imports than on their work.
_PRELOADED = "campaigns.inline_runner campaigns.nightly artifacts.gcs results.bigquery clusters.kubernetes.api"


@contextmanager
def killing(command, output, **options):
    """A process that ends with the block, and all that it has started."""
    with output.open("a") as log:
        process = psutil.Popen(command, stdout=log, stderr=log, process_group=0, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


class Deployment:
    """Its components listen on loopback alone."""

    def __init__(self, home, slots=1, env=None, is_preloaded=True):
        self._is_preloaded = is_preloaded
        port = free_port()
        self.home, self.url, self.processes = home, f"http://127.0.0.1:{port}", {}
        self._http = httpx.Client(base_url=self.url, timeout=300, trust_env=False, headers={"Connection": "close"})
        settings = {
            "CORE__DAGS_FOLDER": ROOT / "dags",
            "CORE__PLUGINS_FOLDER": ROOT / "plugins",
            "CORE__PARALLELISM": slots,
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": True,
            # Started together in a new home, the components would each make up secrets of their own.
            "CORE__FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
            "API_AUTH__JWT_SECRET": secrets.token_hex(32),
            "API__SECRET_KEY": secrets.token_hex(32),
            "API__HOST": "127.0.0.1",
            "API__PORT": port,
            "API__BASE_URL": self.url,
            "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 3600,
            "SCHEDULER__USE_JOB_SCHEDULE": False,
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
        }
        self.env = {**os.environ, **{f"AIRFLOW__{name}": str(value) for name, value in settings.items()}}
        self.env |= {"AIRFLOW_HOME": str(home), "KUBECONFIG": os.devnull, **(env or {})}
        if "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN" in self.env:
            self.command("db", "migrate")
        else:
            copy_migrated_database(home)
            (home / "airflow.cfg").touch()  # Or they would all write this file at once, and read it half written.

    def command(self, *words):
        subprocess.run([*airflow_command(), *words], env=self.env, check=True, capture_output=True)

    def start(self):
        for part in ("api-server", "dag-processor", "scheduler", "triggerer"):
            self.start_part(part)
        self.token = eventually(self._login, 300, 1)
        self._http.get("/execution/health")  # The first such request builds that API, for longer than a task waits.
        eventually(lambda: len(self.api("GET", "/dags")["dags"]) == len(list(ROOT.glob("dags/*.py"))), 300, 1)

    def start_part(self, part):
        preloaded = _PRELOADED.split() if part == "scheduler" and self._is_preloaded else []
        program = airflow_command(*(f"benchwatch.{name}" for name in preloaded))
        command = [*program, part, *["--skip-serve-logs"] * (part in ("scheduler", "triggerer"))]
        with (self.home / f"{part}.out").open("a") as log:
            self.processes[part] = subprocess.Popen(command, env=self.env, stdout=log, stderr=log, process_group=0)

    def family(self, part):
        return psutil.Process(self.processes[part].pid).children(recursive=True)

    def kill_part(self, part):
        for process in [self.processes[part], *self.family(part)]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        self.processes.pop(part).wait()

    def _login(self):
        with suppress(httpx.TransportError):
            return self._http.get("/auth/token").json()["access_token"]

    def api(self, method, path, **body):
        headers = {"Authorization": f"Bearer {self.token}"}
        for _ in range(10):
            response = self._http.request(method, f"/api/v2{path}", json=body or None, headers=headers)
            if "Database is locked" not in response.text:  # SQLite, while the scheduler writes
                break
        assert response.is_success, response.text
        return response.json()

    def dag_runs(self, campaign):
        return self.api("GET", f"/dags/benchwatch_{campaign}/dagRuns")["dag_runs"]

    def trigger(self, campaign, date=None, **conf):
        self.api("POST", f"/dags/benchwatch_{campaign}/dagRuns", logical_date=date, conf=conf)

    def settled(self, campaign, count=1, within_s=900):
        """The states of at least that many DAG runs, once all have ended."""

        def states():
            found = [each["state"] for each in self.dag_runs(campaign)]
            return len(found) >= count and set(found) <= {"success", "failed"} and found

        return eventually(states, within_s, pause_s=1)

    def tasks(self, run, task):
        """By recipe."""
        instances = self.api("GET", f"{RUNS}/{run}/taskInstances?task_id=benchmark.{task}")["task_instances"]
        return {(each["rendered_map_index"] or "?").split()[0]: each for each in instances}

    def reaches(self, run, task, **states):
        return eventually(lambda: {name: ti["state"] for name, ti in self.tasks(run, task).items()} == states, 300, 1)

    def stop(self):
        for part in list(self.processes):
            self.kill_part(part)
        self._http.close()
