"""Metrics of one's own and job recipes, through the command line and on every launcher."""

import subprocess
import sys

import pytest

from benchwatch.kinds import reader_for
from tests.support.project import ROOT, TRAINER, column
from tests.support.serving import SERVER

METRICS = {
    "peak_gb": {"pattern": r"^max reserved: ([\d.]+) GiB$", "take": "max", "better": "lower", "unit": "GiB"},
    "margin": {"file": "summary.json", "key": "checkpoint.margin", "better": "higher"},
}
PRINTS = "echo max reserved: 71.5 GiB; echo max reserved: 3 GiB"
WRITES = """echo '{"checkpoint": {"margin": -0.5} }' > "$ARTIFACT_DIR/summary.json\""""
JOB = {"kind": "job", "model": None, "training": None}
WORKLOAD = {"AFTER": f"{PRINTS}; {WRITES}"}


def own(row):
    return [row["metrics"][name] for name in METRICS]


def test_a_trainer_has_its_own_metrics_beside_the_built_in_ones(project):
    project.recipe(env=WORKLOAD, metrics=METRICS)
    status, row = project.run()
    assert (status, own(row), row["metrics"]["step_time_s"], row["warnings"]) == (0, [71.5, -0.5], 0.5, [])


def test_an_absent_metric_is_null_with_a_warning_and_misses_its_limit(project):
    metrics = {**METRICS, "margin": METRICS["margin"] | {"at_least": -1}, "mfu": {"at_most": 1}}
    project.recipe(env={"AFTER": PRINTS}, metrics=metrics)
    _, row = project.run()
    assert (row["status"], own(row)) == ("ok", [71.5, None])
    assert row["warnings"] == ["margin was not measured: there is no file summary.json", "mfu was not measured"]
    assert row["below_floor"] == "; ".join(f"{n} was not measured, so it misses its limit" for n in ("margin", "mfu"))


@pytest.mark.parametrize(
    ("limits", "floors", "missed"),
    [
        ({"at_least": -0.5, "at_most": 0}, {}, None),
        ({"at_least": 0}, {}, "margin is -0.5, below its limit of 0"),
        ({"at_most": -1, "judged": False}, {}, "margin is -0.5, above its limit of -1"),
        ({}, {"margin": 0}, "margin is -0.5, below its floor of 0"),
        ({"key": "other"}, {"margin": -1}, "margin was not measured, so it misses its floor"),
    ],
)
def test_limits(project, limits, floors, missed):
    metrics = {**METRICS, "margin": METRICS["margin"] | limits}
    project.recipe(env=WORKLOAD, metrics=metrics, judge={"floors": floors}, **JOB)
    assert project.run()[1]["below_floor"] == missed


def test_a_value_that_was_masked_as_a_secret_says_so(project):
    metrics = {"secret": {"pattern": r"api_key=(\S+)", "better": "lower"}}
    project.recipe(env={"AFTER": "echo api_key=12345"}, metrics=metrics)
    assert "its value in output.log was masked" in project.run()[1]["warnings"][0]


def test_a_job_needs_no_model_and_has_only_its_own_metrics(project):
    project.recipe(env=WORKLOAD, metrics=METRICS, **JOB)
    status, row = project.run()
    assert (status, *column([row], "kind", "point", "model", "status")[0]) == (0, "job", "job", None, "ok")
    assert {name: value for name, value in row["metrics"].items() if value} == {"peak_gb": 71.5, "margin": -0.5}
    assert project.plan()["fingerprint"] == row["fingerprint"]


def test_a_job_that_yields_no_metric_is_invalid(project):
    project.recipe(metrics=METRICS, **JOB)
    status, row = project.run()
    assert (status, row["status"]) == (1, "invalid")
    assert "exited 0, but no metric was measured (peak_gb was not measured: no line of the output" in row["reason"]


def test_a_job_that_declares_no_metric_is_warned_of_and_invalid(project):
    project.recipe(**JOB)
    assert "has no `metrics`" in project.cli("check").out
    status, row = project.run()
    assert (status, row["status"]) == (1, "invalid")
    assert "the recipe has no `metrics`" in row["reason"]


def test_a_job_that_fails_has_no_metrics(project):
    project.recipe(env={"AFTER": f"{PRINTS}; exit 4"}, metrics=METRICS, **JOB)
    status, row = project.run()
    assert (status, row["status"], own(row)) == (1, "failed", [None, None])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"training": {"steps": 2}}, "`training` is for training, and this recipe's kind is job"),
        ({"slo": {"ttft_p50_ms": 1}}, "`slo` is for serving"),
        ({"launch": None}, "'launch' is required"),
        ({"metrics": {"step_time_s": {}}}, "a job recipe does not measure"),
    ],
)
def test_what_a_job_cannot_have(project, keys, said):
    project.recipe(**JOB | keys)
    assert said in project.refusal()


def test_a_servers_own_metrics_go_on_each_point(serving, project):
    server = [sys.executable, str(SERVER), "127.0.0.1", "{{ port }}", "fixed"]
    command = ["sh", "-c", f'{PRINTS}; {WRITES}; exec "$@"', "sh", *server]
    launch = {"command": command, "env": {"ARTIFACT_DIR": "{{ artifacts }}"}}
    serving.local(launch=launch, metrics={**METRICS, "time_to_ready_s": {}})
    status, rows = serving.run()
    assert (status, [own(row) for row in rows]) == (0, [[71.5, -0.5]] * 3)
    assert all(row["metrics"]["time_to_ready_s"] and row["metric_specs"]["time_to_ready_s"]["judged"] for row in rows)


def test_the_probes_log_is_not_the_servers_output(serving, project):
    serving.local()
    run = project.planned()[0]
    logs = ["output.log", "probe.log", f"{run.name}-probe-x7k2p.log", f"{run.name}-5d9c-x7k2p.log", "profile.out.log"]
    assert list(filter(reader_for(run).is_output, logs)) == [logs[0], logs[3]]


def ingested(project, path):
    return project.cli("ingest", "demo", path, "--image", "demo:1", "--json")


@pytest.mark.parametrize("keys", [{}, JOB], ids=["training", "job"])
def test_ingest_reads_a_folder_or_one_file(project, keys):
    project.recipe(metrics=METRICS, **keys)
    steps = subprocess.check_output(["sh", TRAINER], env={"AFTER": PRINTS}, text=True)
    log = project.write("night/out/train.log", steps)
    project.write("night/out/summary.json", '{"checkpoint": {"margin": 0}}')
    assert [own(row) for row in ingested(project, log.parent.parent).json] == [[71.5, 0]]
    [row] = ingested(project, log).json
    assert (own(row), row["warnings"]) == ([71.5, None], ["margin was not measured: there is no file summary.json"])


def test_ingest_of_a_runs_folder_counts_each_line_once(project):
    project.recipe(env=WORKLOAD, metrics={**METRICS, "peak_gb": METRICS["peak_gb"] | {"take": "sum"}}, **JOB)
    _, row = project.run()
    assert [own(row), *map(own, ingested(project, row["artifacts_url"]).json)] == [[74.5, -0.5]] * 2


def test_ingest_of_a_file_without_the_jobs_metrics_is_invalid(project):
    project.recipe(metrics=METRICS, **JOB)
    outcome = ingested(project, project.write("other.log", "nothing"))
    assert (outcome.status, column(outcome.json, "status")) == (1, ["invalid"])


def test_ingest_gives_no_run_the_number_of_another(project):
    project.recipe(metrics=METRICS)
    runs = [subprocess.check_output(["sh", TRAINER], env={"AFTER": PRINTS, "STEP_S": each}) for each in "12"]
    rows = ingested(project, project.write("two.log", b"".join(runs))).json
    assert [own(row) for row in rows] == [[None, None]] * 2
    assert "two.log holds 2 runs" in rows[0]["warnings"][0]


def test_a_job_on_kubernetes(lab, project):
    metrics = {"total": METRICS["peak_gb"] | {"take": "sum"}}
    project.helm_recipe(env={"AFTER": PRINTS}, values={"workload.nodes": 2}, metrics=metrics, **JOB)
    status, row = project.run()
    assert (status, row["point"], row["metrics"]["total"]) == (0, "job", 149), row["reason"]


def test_a_job_on_slurm(slurm, project):
    metrics = {**METRICS, "peak_gb": METRICS["peak_gb"] | {"take": "sum"}}
    slurm.trainer(env=WORKLOAD, launch={"slurm": {"nodes": 2}}, metrics=metrics, **JOB)
    status, row = project.run()
    assert (status, row["point"], own(row)) == (0, "job", [149, -0.5]), row["reason"]


JOB_DAG = r"""
from airflow.sdk import DAG, chain
from benchwatch import operators as bw

with DAG("job_by_hand"):
    metrics = {"score": {"pattern": r"{#1} score (\d{2})", "better": "higher"}}
    run = bw.PlanRunOperator(task_id="plan", benchmark="b", cluster="local", kind="job", metrics=metrics).output
    setup = bw.OpenRunOperator(task_id="open", run=run)
    chain(
        setup,
        bw.CommandLaunchOperator(task_id="launch", run=run, command=["printf", "%s%s1} score 42", "{", "#"]),
        bw.WaitOperator(task_id="wait", run=run),
        bw.CollectArtifactsOperator(task_id="collect", run=run),
        bw.ReleaseOperator(task_id="release", run=run).as_teardown(setups=setup),
        bw.ParseMetricsOperator(task_id="parse", run=run),
        bw.RecordResultOperator(task_id="record", run=run),
        bw.JudgeOperator(task_id="judge", runs=run),
    )
"""


def test_a_job_in_a_hand_written_dag(airflow, project):
    run = airflow.run("job_by_hand", source=JOB_DAG)
    assert (run.state, run.xcom("parse")) == ("success", {"job": {"score": 42}}), run.errors
    assert [(row["kind"], row["metrics"]["score"]) for row in project.rows()] == [("job", 42)]


def test_the_shipped_job_measures_a_disk(project):
    project.site(recipes=str(ROOT / "include/recipes/demo"))
    _, row = project.run(recipe="disk")
    assert (row["status"], row["warnings"]) == ("ok", [])
    assert row["metrics"]["write_mb_per_s"] > 0
    assert row["metrics"]["fsync_ms"] > 0
