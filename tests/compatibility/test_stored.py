"""Today's code goes on from the stores that a release wrote. released.py describes their history.

The BigQuery emulator takes seconds for each write, so one test takes both back ends through an upgrade, and the
others use SQLite.
"""

import asyncio
import json
import pkgutil

import pytest
from airflow.sdk.exceptions import AirflowFailException

from benchwatch.operators import WaitOperator
from tests.compatibility.driver import DagRunStandIn
from tests.support.project import column


def as_released(row, old):
    """Return the row without the fields and metrics that were added since."""
    return {name: row[name] for name in old} | {"metrics": {name: row["metrics"][name] for name in old["metrics"]}}


def night(project, day, *recipes):
    outcome = project.cli("nightly", *recipes, "--date", f"2026-03-{day:02}", "--json")
    return outcome.status, outcome.json


def rows_on(project, day, recipe):
    return project.cli("results", "--recipe", recipe, "--image", f"*-03-{day:02}", "--json").json


async def events_of(trigger):
    return [event.payload async for event in trigger.run()]


def assert_the_run_in_flight_is_finished(released, project):
    run = released.pinned("in_flight")["run"]
    [row] = rows_on(project, 8, "finetune")
    assert (row["run_id"], row["status"], row["verdict"], row["released"]) == (run["run_id"], "ok", "steady", True)
    assert (row["metrics"]["step_time_s"], json.loads(row["fingerprint_json"])) == (2.201, run["fingerprint_parts"])
    assert [*released.artifacts.glob("_open/*"), *released.folder.glob("state/work/jobs/*")] == []


def resume_the_run_in_flight(released):
    """Do as Airflow does after the upgrade, with the trigger and the XComs that it has in its database."""
    in_flight = released.pinned("in_flight")
    run, deferral = in_flight["run"], in_flight["trigger"]
    dag_run = DagRunStandIn(released.folder, 8, {"plan": in_flight["plan_xcoms"]})
    [event] = asyncio.run(events_of(pkgutil.resolve_name(deferral["path"])(**deferral["arguments"])))
    getattr(WaitOperator(task_id="wait", run=run), deferral["resumes_with"])(dag_run.context("wait"), event=event)
    dag_run.finish(run)
    dag_run.execute("JudgeCampaignOperator", plans=["plan"])


@pytest.mark.parametrize("released", ["sqlite", "bigquery"], indirect=True)
def test_a_store_opens_whole_and_goes_on_beside_a_worker_that_is_still_on_the_release(released, project):
    pinned = released.pinned("results")
    assert [as_released(new, old) for new, old in zip(project.rows(), pinned, strict=True)] == pinned

    resume_the_run_in_flight(released)
    assert_the_run_in_flight_is_finished(released, project)

    status, rows = night(project, 8, "pretrain")
    assert (status, column(rows, "verdict", "first_bad_image")) == (3, [("regressed", "trainer:2026-03-07")])

    released.old_worker("night")
    released.old_worker("acceptance")
    status, rows = night(project, 10, "distill", "pretrain")
    assert (status, column(rows, "recipe", "verdict", "first_bad_image")) == (
        3,
        [("distill", "regressed", "trainer:2026-03-09"), ("pretrain", "steady", None)],
    )
    assert [row["metrics"]["step_time_s"] for row in rows_on(project, 9, "distill")] == [2.203, 2.203]


def test_the_next_night_goes_on_with_every_series(released, project):
    status, rows = night(project, 9)

    assert status == 3
    assert column(rows, "recipe", "verdict", "first_bad_image") == [
        ("chat", "steady", None),
        ("chat", "steady", None),
        # Its baseline is from before the edit that was carried over. Without that, it would have none.
        ("distill", "regressed", "trainer:2026-03-09"),
        # It is as slow as the image that was accepted.
        ("finetune", "steady", None),
        # The regression is still open, so the night needs no rerun.
        ("pretrain", "regressed", "trainer:2026-03-07"),
        ("distill", "regressed", "trainer:2026-03-09"),
        # This is the control.
        ("distill", None, None),
    ]
    pinned = released.pinned("results")
    series = ("recipe", "point", "fingerprint", "fingerprint_json")
    assert set(column(rows, *series)) <= set(column(pinned, *series))

    stored = {(row["run_id"], row["point"]): row for row in project.rows()}
    assert ("distill", "trainer:2026-03-08", "steady") in column(stored.values(), "recipe", "image", "verdict")
    assert list(released.artifacts.glob("_unwritten/*")) == []
    # The size of the open regression is estimated anew with each night. Nothing else about an old row may change.
    for old in pinned:
        new = as_released(stored[old["run_id"], old["point"]], old)
        assert {name for name in old if new[name] != old[name]} <= {"verdict_detail"}, old["run_id"]


def test_the_open_regression_recovers_against_its_old_baseline(released, project):
    project.publish("trainer:2026-03-08~2.001", "trainer:2026-03-09~2.002", recipe="pretrain")
    outcome = project.publish("trainer:2026-03-10~2.001", recipe="pretrain")
    assert (outcome.status, column(outcome.json, "verdict", "first_bad_image")) == (0, [("steady", None)])
    assert column(rows_on(project, 7, "pretrain"), "verdict") == ["regressed"] * 2


def test_what_the_release_told_is_not_told_again(inbox, released, project):
    released.site_file.write_text(f"{released.site_file.read_text()}notify: {{slack: {{}}}}\n")
    dag_run = DagRunStandIn(project.folder, 8, recipes=["distill", "finetune", "pretrain"])
    for run in dag_run.execute("PlanNightlyOperator", "plan"):
        dag_run.benchmark(run)

    with pytest.raises(AirflowFailException, match=r"pretrain .*first bad trainer:2026-03-07"):
        dag_run.execute("JudgeCampaignOperator", plans=["plan"])

    # The end of distill's failures is news only because the release had told of them.
    [[item]] = inbox.items()
    assert "Running again" in item
    assert "distill" in item


def test_the_janitor_finishes_a_run_in_flight_from_its_folder_alone(released, project):
    [status] = released.artifacts.glob("finetune/*-20260308-*/notes/status.json")
    # The run is long past its deadline, whatever today's date is.
    status.write_text(json.dumps(json.loads(status.read_text()) | {"started_at": "2020-01-01T00:00:00Z"}))

    assert project.cli("janitor").status == 0

    assert_the_run_in_flight_is_finished(released, project)
    assert column(rows_on(project, 8, "distill"), "status", "verdict") == [("ok", "steady")]


@pytest.mark.parametrize("recipe", ["chat", "pretrain"])
def test_a_finished_run_is_measured_again_from_its_folder(released, project, recipe):
    [folder] = released.artifacts.glob(f"{recipe}/*")
    run = json.loads((folder / "run.json").read_text())
    (folder / "notes/measured.json").unlink()
    dag_run = DagRunStandIn(project.folder, 7)

    dag_run.execute("ParseMetricsOperator", run=run)
    rows = dag_run.execute("RecordResultOperator", run=run)

    pinned = [row for row in released.pinned("results") if row["run_id"] == run["run_id"]]
    kept = ("point", "status", "metrics", "fingerprint", "started_at", "ended_at", "gpu_hours", "slo_met")
    assert column([as_released(*pair) for pair in zip(rows, pinned, strict=True)], *kept) == column(pinned, *kept)


def test_the_report_shows_the_history(released, project):
    page = project.folder / "report.html"
    assert project.cli("report", "--out", page, "--days", 4000).status == 0
    for text in ("A safer optimizer is worth 10%", "uncorrectable ECC error", "first bad trainer:2026-03-07"):
        assert text in page.read_text()
