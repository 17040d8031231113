"""The campaigns under a real scheduler and triggerer, with a real registry, webhook and mail server."""

import pytest

from tests.support.deployment import Deployment
from tests.support.project import SLOW_ONCE, column, eventually


@pytest.fixture
def deployment(inbox, registry, tmp_path):
    made = Deployment(tmp_path / "airflow", slots=3)
    try:
        made.start()
        yield made
    finally:
        made.stop()


@pytest.mark.exhaustive
def test_a_fortnight_has_one_alarm_and_then_each_campaign_runs(deployment, project, serving, registry, inbox):
    """A slow node on the 7th, no image on the 9th, and a slowdown in the second of three builds of the 12th."""
    noise = "{{ [0, 4, -3, 1, -5, 3, -1][(ds[-2:] | int) % 7] / 1000 + 1 }}"
    env = {
        "STEP_S": f"{noise}",
        "BEFORE": f"case $IMAGE in *-slow*) STEP_S=1.15;; esac; {SLOW_ONCE['BEFORE'].replace('0.8', '1.4')}",
    }
    env["AFTER"] = "while [ -e hold ]; do sleep 0.2; done"
    source = {"repository": registry.repository, "tags": "{{ ds }}-*"}
    project.recipe(env=env, image=source, campaigns=["nightly", "bisect"])

    def build(day, name, hour=1):
        return registry.push(f"2026-03-{day:02}-{name}", f"2026-03-{day:02}T{hour:02}:00:00Z")

    def night(day):
        deployment.trigger("nightly", f"2026-03-{day:02}T03:00:00Z")

    def headlines():
        return [[item.partition("\n")[0] for item in items] for items in inbox.items()]

    for day in (1, 2, 3, 4, 5, 6, 7, 8, 10, 11):
        build(day, "a")
    builds_of_the_12th = [build(12, name, hour) for hour, name in enumerate(["c", "slow-b", "slow-a"])]
    build(13, "slow"), build(14, "slow")

    dates = {"from_date": "2026-03-01T00:00:00Z", "to_date": "2026-03-06T12:00:00Z"}
    deployment.api("POST", "/backfills", dag_id="benchwatch_nightly", **dates)
    assert deployment.settled("nightly", 6) == ["success"] * 6
    assert set(column(project.rows(), "campaign", "status")) == {("backfill", "ok")}

    project.write("recipes/slow-once", "")
    hold = project.write("recipes/hold", "")
    night(7)
    eventually(
        lambda: deployment.api("GET", "/dags/~/dagRuns/~/taskInstances?state=deferred")["task_instances"], 300, 1
    )
    hold.unlink()
    deployment.settled("nightly", 7)
    for day in range(8, 15):
        night(day)
        deployment.settled("nightly", day)
    eventually(lambda: ["Bisection"] in headlines(), 600, 1)

    states = {each["logical_date"][8:10]: each["state"] for each in deployment.dag_runs("nightly")}
    assert sorted(day for day, state in states.items() if state == "failed") == ["09", "12", "13", "14"]
    rows, (last_good, culprit, nightly_image) = project.rows(), builds_of_the_12th
    assert [row["date"] for row in rows if row["rerun_of"]] == ["2026-03-07", "2026-03-12"]
    assert {(row["last_good_image"], row["first_bad_image"]) for row in rows if row["verdict"] == "regressed"} == {
        (last_good, culprit)
    }
    assert headlines() == [["Failed"], ["Running again"], [f"{nightly_image[:-52]} is slower"], ["Bisection"]]
    assert f"the first bad image is {culprit[:-52]}" in inbox.items()[-1][0]
    assert (len(inbox.mails), set(deployment.settled("bisect"))) == (4, {"success"})

    serving.local("server", load={"concurrency": 1})
    deployment.trigger("backfill", recipes=["server"], images=["server:1", "server:2"])
    deployment.trigger("reproducibility", recipes=["demo"], image="2026-03-11-a", repeats=2)
    assert [deployment.settled(each) for each in ("backfill", "reproducibility")] == [["success"]] * 2
    added = [
        row for row in project.rows() if row["airflow_dag_id"] in ("benchwatch_backfill", "benchwatch_reproducibility")
    ]
    assert column(added, "recipe", "status") == [("demo", "ok")] * 2 + [("server", "ok")] * 2
    assert (len(inbox.posts), project.processes()) == (4, [])
