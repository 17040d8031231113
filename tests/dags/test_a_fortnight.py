"""The campaigns under a real scheduler and triggerer, with a real registry, webhook and mail server."""

import hashlib

import pytest

from benchwatch.results import open_results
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
def test_a_fortnight_has_one_incident_for_each_cause_and_then_each_campaign_runs(
    deployment, project, serving, registry, inbox
):
    """The images are named after commits, in no order.

    A node is slow on the 7th, the loss diverges on the 8th, and the cluster is slow on the 10th. No image is built on
    the 9th, so that of the 8th is tried again. The second of the three builds of the 12th is slower.
    """
    noise = "{{ [0, 4, -3, 1, -5, 3, -1][(ds[-2:] | int) % 7] / 1000 + 1 }}"
    diverge = 'for n in $(seq 0 15); do echo "completed step: $n, seconds: 1.0, loss: $((7 + n * n * n))"; done'
    faults = [
        f"case $IMAGE in *:main-bad*) STEP_S=1.15;; *:main-dead*) {diverge}; sleep 600;; esac",
        "if [ -e slow-cluster ]; then STEP_S=1.3; fi",
        SLOW_ONCE["BEFORE"].replace("0.8", "1.4"),
    ]
    env = {"STEP_S": noise, "BEFORE": "; ".join(faults), "AFTER": "while [ -e hold ]; do sleep 0.2; done"}
    source = {"repository": registry.repository, "tags": "main-*"}
    project.recipe(env=env, image=source, campaigns=["nightly", "bisect"])

    def build(day, prefix="", hour=0):
        commit = (prefix + hashlib.sha1(f"{day}/{hour}".encode()).hexdigest())[:8]
        return registry.push(f"main-{commit}", f"2026-03-{day:02}T{hour:02}:00:00Z")

    def night(day):
        deployment.trigger("nightly", f"2026-03-{day:02}T03:00:00Z")

    def headlines():
        return [[item.partition("\n")[0] for item in items] for items in inbox.items()]

    builds = {day: build(day, "dead" * (day == 8)) for day in (1, 2, 3, 4, 5, 6, 7, 8, 10, 11)}
    builds_of_the_12th = [build(12, prefix, hour) for hour, prefix in enumerate(["", "bad", "bad"])]
    build(13, "bad"), build(14, "bad")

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
        slow_cluster = project.write("recipes/slow-cluster", "") if day == 10 else None
        night(day)
        deployment.settled("nightly", day)
        if slow_cluster:
            slow_cluster.unlink()
    eventually(lambda: ["Bisection"] in headlines(), 600, 1)

    states = {each["logical_date"][8:10]: each["state"] for each in deployment.dag_runs("nightly")}
    assert sorted(day for day, state in states.items() if state == "failed") == ["08", "09", "10", "12", "13", "14"]
    rows, (last_good, culprit, nightly_image) = project.rows(), builds_of_the_12th
    assert [row["date"] for row in rows if row["rerun_of"]] == ["2026-03-07", "2026-03-10", "2026-03-12"]
    controls = [(row["date"], row["image"]) for row in rows if row["control_of"]]
    assert sorted(controls) == [*[("2026-03-10", builds[7])] * 2, ("2026-03-12", builds[11])]
    assert {row["image"] for row in rows if row["verdict"] == "cluster_changed"} == {builds[10]}
    assert {row["image"] for row in rows if row["status"] == "invalid" and row["released"]} == {builds[8]}
    incidents = open_results(project.planned()[0].results).incidents(["demo"])
    assert [(each.cause, each.state) for each in incidents] == [("cluster", "recovered"), ("image", "open")]
    assert {(row["last_good_image"], row["first_bad_image"]) for row in rows if row["verdict"] == "regressed"} == {
        (last_good, culprit)
    }
    assert headlines() == [
        ["Slow runs"],
        ["Failed"],
        ["The cluster 'local' has changed", "Running again"],
        ["Recovered in the cluster 'local'"],
        [f"{nightly_image[:-52]} is slower"],
        ["Bisection"],
    ]
    assert f"the first bad image is {culprit[:-52]}" in inbox.items()[-1][0]
    assert (len(inbox.mails), set(deployment.settled("bisect"))) == (6, {"success"})

    serving.local("server", load={"concurrency": 1})
    deployment.trigger("backfill", recipes=["server"], images=["server:1", "server:2"])
    deployment.trigger("reproducibility", recipes=["demo"], image=builds[11], repeats=2)
    assert [deployment.settled(each) for each in ("backfill", "reproducibility")] == [["success"]] * 2
    added = [
        row for row in project.rows() if row["airflow_dag_id"] in ("benchwatch_backfill", "benchwatch_reproducibility")
    ]
    assert column(added, "recipe", "status") == [("demo", "ok")] * 2 + [("server", "ok")] * 2
    assert (len(inbox.posts), project.processes()) == (6, [])
