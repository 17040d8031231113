"""Has the installed release work on project/ for eight nights, and keeps what it stored. pin.py runs this.

It keeps to commands, DAGs and operators where it can, so that a later release can be pinned with the same code.
"""

import datetime as dt
import json
import os
import re
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from tests.compatibility.driver import DagRunStandIn, cli

PROJECT = Path(__file__).with_name("project")
ROOT_PLACEHOLDER, DATASET_PLACEHOLDER = "/pinned-project", "pinned-project.pinned_dataset"
TABLE_KEYS = ("type", "schema", "timePartitioning", "clustering", "labels", "view")

# The first tasks of a night. Its runs are then left in flight, as an upgrade at night leaves them.
HALF_A_NIGHT = """
from airflow.sdk import DAG
from benchwatch.operators import LaunchOperator, OpenRunOperator, nightly_form, plan_nightly

with DAG("half_a_night", params=nightly_form()) as dag:
    runs = plan_nightly().output
    opened = OpenRunOperator.partial(task_id="open").expand(run=runs)
    opened >> LaunchOperator.partial(task_id="launch").expand(run=runs)
"""


def publish(recipe, days, *arguments):
    for day in days:
        cli("run", recipe, "--publish", "--date", f"2026-03-{day:02}", *arguments)


def run_dag(dag_id, day, **conf):
    """Run a DAG, and return its XComs by task and key."""
    from airflow.dag_processing.dagbag import DagBag
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session

    dag = DagBag(Path(os.environ["AIRFLOW_HOME"], "dags", f"{dag_id}.py")).dags[dag_id]
    dag_run = dag.test(logical_date=dt.datetime(2026, 3, day, 3, tzinfo=dt.UTC), run_conf=conf)
    with create_session() as session:
        xcoms = {}
        for xcom in session.query(XComModel).filter_by(dag_id=dag_id, run_id=dag_run.run_id):
            xcoms.setdefault(xcom.task_id, {})[xcom.key] = xcom.value
        return xcoms


def make_history():
    publish("pretrain", range(1, 7))
    publish("finetune", range(1, 7))
    publish("chat", range(1, 6))
    publish("distill", range(1, 6), "--set", "training.global_batch_size=32")
    publish("distill", [6])
    cli("accept", "distill", "--image", "trainer:2026-03-06", "--why", "The batch size doesn't matter", "--carry-over")
    cli("run", "pretrain", "--image", "trainer:pr-7~2.001", "--date", "2026-03-06", "--comment", "Für PR 7")
    run_dag("benchwatch_nightly", 7, recipes=["pretrain", "finetune", "distill"])
    cli("accept", "finetune", "--image", "trainer:2026-03-07", "--why", "A safer optimizer is worth 10%")


def leave_a_night_unfinished(root):
    """Leave finetune's run in flight, and distill's rows unwritten. Return what Airflow holds of the first."""
    from airflow.sdk.exceptions import TaskDeferred

    def execute(operator, run):
        DagRunStandIn(root, 8).execute(operator, "record", run=run)

    (hold := root / "recipes/hold").touch()
    xcoms = run_dag("half_a_night", 8, recipes=["distill", "finetune"])["plan"]
    unwritten, in_flight = sorted(xcoms["return_value"], key=lambda run: run["recipe"]["name"])
    try:
        execute("WaitOperator", in_flight)
    except TaskDeferred as deferral:
        path, arguments = deferral.trigger.serialize()
        trigger = {"path": path, "arguments": arguments, "resumes_with": deferral.method_name}
    hold.unlink()
    while sum("ended" in file.read_text() for file in root.glob("state/work/jobs/*/state.json")) < 2:
        time.sleep(0.1)
    for operator in ("WaitOperator", "CollectArtifactsOperator", "ReleaseOperator", "ParseMetricsOperator"):
        execute(operator, unwritten)
    with moved_away(root / "state/results.db") as file, suppress(Exception):
        file.mkdir()  # SQLite cannot open a folder.
        execute("RecordResultOperator", unwritten)
    assert [file.stem for file in root.glob("state/artifacts/_unwritten/*")] == [unwritten["run_id"]]
    return {"run": in_flight, "trigger": trigger, "plan_xcoms": xcoms}


@contextmanager
def moved_away(path):
    aside = path.rename(path.with_name("aside"))
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
        aside.rename(path)


def work_later(statements):
    """Do what a worker on this release may do after another was upgraded. Return the statements of each deed."""
    deeds = {}
    cli("nightly", "distill", "--date", "2026-03-09", status=3)
    deeds["night"], statements[:] = statements[:], []
    cli("accept", "pretrain", "--image", "trainer:2026-03-07", "--why", "Accepted on an old worker")
    return deeds | {"acceptance": statements[:]}


def record_sqlite_worker():
    statements, connect = [], sqlite3.connect

    class Recording(sqlite3.Connection):
        def execute(self, sql, *parameters):
            if not sql.startswith(("SELECT", "PRAGMA table_info")):
                statements.append({"sql": sql})
            return super().execute(sql, *parameters)

        def executemany(self, sql, rows):
            statements.append({"sql": sql, "rows": (rows := list(rows))})
            return super().executemany(sql, rows)

    with patch.object(sqlite3, "connect", lambda *given, **options: connect(*given, **options, factory=Recording)):
        return work_later(statements)


def record_bigquery(root, rows):
    """Have the release write the same history to BigQuery. Return its tables, and the statements that it sent."""
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import bigquery

    from benchwatch.model.row import Row
    from benchwatch.results import open_results

    project, dataset = "benchwatch-test", f"pin_{secrets.token_hex(4)}"
    location, statements, query = f"bigquery://{project}/{dataset}", [], bigquery.Client.query

    def recording(client, sql, job_config, **options):
        if not sql.startswith("SELECT"):
            statements.append({"sql": sql, "parameters": job_config.to_api_repr()["query"]["queryParameters"]})
        return query(client, sql, job_config=job_config, **options)

    site = root / "site.yaml"
    site.write_text(site.read_text().replace("state/results.db", location))
    with patch.object(bigquery.Client, "query", recording):
        store = open_results(location)
        store.write([Row.model_validate(row) for row in rows])
        for acceptance in open_results(str(root / "state/results.db")).acceptances({row["recipe"] for row in rows}):
            store.accept(acceptance)
        history, statements[:] = statements[:], []
        endpoint = {"api_endpoint": os.environ["BIGQUERY_EMULATOR_HOST"]}
        client = bigquery.Client(project, AnonymousCredentials(), client_options=endpoint)
        tables = {each.table_id: client.get_table(each.reference).to_api_repr() for each in client.list_tables(dataset)}
        worker = work_later(statements)
    client.delete_dataset(dataset, delete_contents=True)
    tables = {name: {key: table[key] for key in TABLE_KEYS if key in table} for name, table in tables.items()}
    recorded = json.dumps({"tables": tables, "history": history, "worker": worker})
    return json.loads(recorded.replace(f"{project}.{dataset}", DATASET_PLACEHOLDER))


def dump(file):
    with closing(sqlite3.connect(file)) as database:
        pragmas = {name: database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "user_version")}
        return "\n".join([*(f"PRAGMA {name} = {value};" for name, value in pragmas.items()), *database.iterdump(), ""])


def files_to_keep(root, rows):
    """Of the folders of finished runs, only each recipe's last is kept, as if a lifecycle rule had deleted the rest."""
    last = {row["recipe"]: row["run_id"] for row in rows if not row["trial"]}
    expired = {row["run_id"] for row in rows} - set(last.values())
    files = (file for folder in ("artifacts", "work/jobs") for file in (root / "state" / folder).rglob("*"))
    return {
        str(file.relative_to(root / "state")): file.read_text()
        for file in sorted(files)
        if file.is_file() and expired.isdisjoint(file.parts)
    }


def pin(target):
    with tempfile.TemporaryDirectory() as scratch:
        root, home = Path(scratch, "project"), Path(scratch, "airflow")
        shutil.copytree(PROJECT, root)
        os.environ.update(BENCHWATCH_SITE=str(root / "site.yaml"), LOGNAME="alice", NO_GCE_CHECK="true")
        os.environ.update(AIRFLOW_HOME=str(home), AIRFLOW__CORE__LOAD_EXAMPLES="False")
        cli("init", home)
        (home / "dags/half_a_night.py").write_text(HALF_A_NIGHT)
        subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True)
        make_history()
        in_flight = leave_a_night_unfinished(root)
        rows = json.loads(cli("results", "--json"))
        texts = {"results.sql": dump(root / "state/results.db")}
        records = {"results": rows, "files": files_to_keep(root, rows), "in_flight": in_flight}
        shutil.rmtree(root / "state/artifacts/_unwritten")
        records["bigquery"] = record_bigquery(root, rows)
        shutil.copy(PROJECT / "site.yaml", root)
        records["sqlite_worker"] = record_sqlite_worker()
    texts |= {f"{name}.json": json.dumps(record, indent=1) + "\n" for name, record in records.items()}
    for name, text in texts.items():
        text = re.sub(rf'(?<="){re.escape(socket.gethostname())}(?=\\*")', "node-1", text)
        text = text.replace(str(root), ROOT_PLACEHOLDER)
        for private in (scratch, sys.prefix, f"{Path.home()}/"):
            assert private not in text, f"{name} would hold {private}, which is a path of this machine"
        (target / name).write_text(text)
