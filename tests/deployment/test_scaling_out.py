"""A campaign under CeleryExecutor, with real Redis and two workers that share no folder."""

import importlib.util
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.compose import Compose
from tests.support.deployment import killing
from tests.support.project import ROOT, column
from tests.support.registry import free_port
from tests.support.serving import statuses

# Each worker has a host name of its own, and its own files at /tmp and at the project's path.
ALONE = 'hostname "$1"; mount --bind "$2/project" "$3"; mount --bind "$2/tmp" /var/tmp; shift 3; exec "$@"'


@pytest.mark.exhaustive
def test_the_steps_of_a_run_need_not_share_a_worker(project, serving, lab, bucket, dataset, tmp_path):
    if not (shutil.which("redis-server") and importlib.util.find_spec("celery") and os.geteuid() == 0):
        pytest.skip("it needs redis-server, the extra `celery`, and root")
    serving.aiperf(
        "lab",
        image="python:local",
        command=["python3", *project.settings["clusters"]["local"]["aiperf"]["command"][1:]],
    )
    project.site(
        artifacts=bucket, results=dataset, clusters={"lab": project.settings["clusters"]["lab"] | {"conn_id": "lab"}}
    )
    project.helm_recipe("train")
    serving.deployed("serve", load={"concurrency": 1})
    redis, emulators = (
        free_port(),
        {name: os.environ[name] for name in ("BIGQUERY_EMULATOR_HOST", "STORAGE_EMULATOR_HOST")},
    )
    connection = {"conn_type": "kubernetes", "extra": {"kube_config": Path(os.environ["KUBECONFIG"]).read_text()}}
    settings = {
        "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
        "AIRFLOW__CELERY__BROKER_URL": f"redis://127.0.0.1:{redis}/0",
        "AIRFLOW__CELERY__RESULT_BACKEND": f"redis://127.0.0.1:{redis}/1",
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
        "AIRFLOW_CONN_LAB": json.dumps(connection),
        "NO_GCE_CHECK": "true",
    }
    with Compose(tmp_path / "compose", BENCHWATCH_SITE=str(project.site_file), PARALLELISM="8", **emulators) as compose:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(redis), "--save", ""]
        compose.enter_context(killing(command, tmp_path / "redis.out"))
        compose.up(**settings)
        for name in ("one", "other"):
            own = tmp_path / name
            shutil.copytree(project.folder, own / "project")
            shutil.copytree(ROOT / "dags", own / "dags")
            (own / "tmp").mkdir()
            places = {
                "AIRFLOW_HOME": own,
                "HOME": own,
                "TMPDIR": "/var/tmp",
                "AIRFLOW__CORE__DAGS_FOLDER": own / "dags",
            }
            worker = ["airflow", "celery", "worker", "--concurrency=1", "--skip-serve-logs"]
            command = ["unshare", "--mount", "--uts", "sh", "-ec", ALONE, "sh", name, own, project.folder, *worker]
            compose.enter_context(killing(command, own / "out", env=compose.env_of("scheduler") | settings | places))
        state, tasks = compose.run_dag("backfill", recipes=["train", "serve"], images=["python:local"])
    rows = project.rows()
    assert (state, statuses(rows), lab.leftovers()) == ("success", ["ok", "ok"], []), column(rows, "reason")
    for index in (0, 1):
        assert {task["hostname"] for task in tasks if task["map_index"] == index} == {"one", "other"}
