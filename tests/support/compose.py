"""Runs the services of docker-compose.yaml as processes, with their own commands, settings and health checks.

Only what a container would provide is replaced: host names, ports and /opt/benchwatch.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.deployment import killing
from tests.support.lab import named_by
from tests.support.project import ROOT, eventually
from tests.support.registry import free_port


def compose_config(folder, *flags, env=None):
    command = [named_by("COMPOSE"), "--project-directory", folder, "-f", ROOT / "docker-compose.yaml", *flags]
    return subprocess.run([*command, "config", "--format=json"], capture_output=True, text=True, env=env or {})


@contextmanager
def postgres(user, password, database):
    """Yields its port. It refuses to run as root."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if not (programs and shutil.which("psql")):
        pytest.skip("Postgres is not installed, or psql is not on PATH")
    own, port = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}, free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if own:
            shutil.chown(folder, "postgres")
        options = [f"--username={user}", f"--pwfile={folder}/password", "--auth=scram-sha-256", "--no-sync"]
        subprocess.run([programs / "initdb", f"{folder}/data", *options], check=True, capture_output=True, **own)
        command = [
            programs / "postgres",
            "-D",
            f"{folder}/data",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            folder,
            "-F",
        ]
        with killing(command, Path(folder, "log"), **own):
            create = [programs / "createdb", "-h", "127.0.0.1", "-p", str(port), "-U", user, database]
            eventually(lambda: not subprocess.run(create, env={"PGPASSWORD": password}, capture_output=True).returncode)
            yield port


class Compose(ExitStack):
    def __init__(self, folder, **variables):
        super().__init__()
        self.folder, port = folder, free_port()
        self.url = f"http://127.0.0.1:{port}"
        folder.mkdir(exist_ok=True)
        secrets = subprocess.check_output([sys.executable, ROOT / "scripts/compose_env.py"], text=True)
        (folder / ".env").write_text(secrets)
        self.password = dict(line.split("=", 1) for line in secrets.splitlines())["ADMIN_PASSWORD"]
        config = compose_config(folder, env={"PORT": str(port), "PARALLELISM": "2", **variables})
        self.services = json.loads(config.stdout)["services"]
        for name in ("dags", "include"):
            shutil.copytree(ROOT / name, folder / name)
        (folder / "airflow").mkdir()
        self._local = {
            "/opt/benchwatch": str(folder),
            "0.0.0.0": "127.0.0.1",
            "--port=8080": f"--port={port}",
            "$$": "$",
        }
        self._local |= dict.fromkeys(("http://api-server:8080", "http://localhost:8080"), self.url)

    def _here(self, text):
        for theirs, ours in self._local.items():
            text = text.replace(theirs, ours)
        return text

    def env_of(self, service):
        own = {name: self._here(value) for name, value in self.services[service]["environment"].items() if value}
        return {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": str(self.folder), **own}

    def run(self, service, words):
        return subprocess.run([*map(self._here, words)], env=self.env_of(service), capture_output=True, text=True)

    def is_healthy(self, service):
        return self.run(service, self.services[service]["healthcheck"]["test"][1:]).returncode == 0

    def up(self, **settings):
        """`settings` are further variables for Airflow."""
        given = self.services["postgres"]["environment"]
        port = self.enter_context(postgres(*(given[f"POSTGRES_{name}"] for name in ("USER", "PASSWORD", "DB"))))
        self._local |= {"@postgres:5432": f"@127.0.0.1:{port}", "--port=5432": f"--port={port}"}
        assert self.is_healthy("postgres")
        done = self.run("init", self.services["init"]["command"])
        assert done.returncode == 0, done.stderr
        for name in ("api-server", "dag-processor", "scheduler", "triggerer"):
            command = [*map(self._here, self.services[name]["command"])]
            self.enter_context(killing(command, self.folder / f"{name}.out", env=self.env_of(name) | settings))
            eventually(lambda: self.is_healthy("api-server"), 300, 1)
        self.http = self.enter_context(httpx.Client(base_url=self.url, timeout=120, trust_env=False))
        token = self.http.post("/auth/token", json={"username": "admin", "password": self.password}).json()
        self.http.headers.update({"Authorization": f"Bearer {token['access_token']}", "Connection": "close"})

    def run_dag(self, campaign, **conf):
        """Returns its state and its tasks."""
        dag = f"/api/v2/dags/benchwatch_{campaign}"
        eventually(lambda: self.http.patch(dag, json={"is_paused": False}).is_success, 300, 1)
        self.http.post(
            f"{dag}/dagRuns", json={"dag_run_id": "one", "logical_date": None, "conf": conf}
        ).raise_for_status()
        eventually(lambda: self.http.get(f"{dag}/dagRuns/one").json()["end_date"], 900, 2)
        tasks = self.http.get(f"{dag}/dagRuns/one/taskInstances?limit=100").json()["task_instances"]
        return self.http.get(f"{dag}/dagRuns/one").json()["state"], tasks
