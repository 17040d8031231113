"""Stalls, the loss and tails, from the files of several nights to their verdicts."""

import json
import random
import re

import pytest

from benchwatch.results import open_results
from tests.metrics.test_serving import aiperf
from tests.support import logs
from tests.support.project import column

STEPS = 67
FALLING = [7 - step / 20 for step in range(STEPS)]


class Nights:
    def __init__(self, project):
        self.project, self.day, self.random = project, 0, random.Random(1)

    def ingest(self, name, content):
        self.day += 1
        image, file = f"demo:2026-03-{self.day:02}", self.project.write(f"{self.day}/{name}", content)
        [row] = self.project.cli("ingest", "demo", file, "--image", image, "--json").json
        return row

    def train(self, stalls=None, losses=FALLING):
        """`stalls` gives the seconds of the steps that do not take 5."""
        times = [(stalls or {}).get(step, 5) * self.random.gauss(1, 0.002) for step in range(len(losses))]
        return self.ingest("train.log", "".join(logs.steps_with(losses, times)))

    def serve(self, requests, ttft_p99=400, tpot_p99=40):
        result = aiperf(averages={"request_count": requests})
        result["input_config"]["phases"][1]["requests"] = requests
        result["time_to_first_token"]["p99"] = ttft_p99 * self.random.gauss(1, 0.03)
        result["inter_token_latency"]["p99"] = tpot_p99 * self.random.gauss(1, 0.03)
        return self.ingest("profile_export_aiperf.json", json.dumps(result))


@pytest.fixture
def nights(project):
    project.recipe(training={})
    return Nights(project)


def every(period, seconds, first=0, steps=STEPS):
    return dict.fromkeys(range(first, steps, period), seconds)


def ending(rows):
    return rows[-1]["verdict"], rows[-1]["verdict_metric"], rows[-1]["first_bad_image"]


@pytest.mark.parametrize(
    ("before", "after", "metric"),
    [
        ({}, every(3, 15), "step_time_mean_s"),
        ({}, every(4, 6.5), "step_time_mean_s"),
        ({}, every(19, 20), "step_time_mean_s"),
        ({}, every(25, 60), "stall_s"),
        ({}, {40: 300}, "stall_s"),
        ({30: 60}, {30: 150}, "stall_s"),
        ({30: 60}, every(3, 15) | {30: 60}, "step_time_mean_s"),
    ],
)
def test_stalls_are_a_regression_at_an_unchanged_median(nights, before, after, metric):
    rows = [nights.train(stalls) for stalls in [before] * 6 + [after] * 2]
    assert ending(rows) == ("regressed", metric, "demo:2026-03-07")
    assert rows[-1]["metrics"]["step_time_s"] == pytest.approx(5, rel=0.01)


@pytest.mark.parametrize(
    "checkpoints",
    [
        [[20, 40, 60]] * 8,
        [[30]] * 6 + [[15, 40, 65]] * 2,
        [[], [], [30], [], [], [], [], [], [30], [20, 50]],
        [[30]] * 5 + [[]] * 4 + [[30]] * 2,
        [range(9, STEPS, 10)] * 6 + [range(12, STEPS, 10)] * 2,
    ],
)
def test_a_recipes_own_checkpoints_are_no_alarm_however_many_the_window_holds(nights, checkpoints):
    rows = [nights.train({step: nights.random.gauss(60, 4) for step in steps}) for steps in checkpoints]
    assert set(column(rows[5:], "verdict")) <= {"steady", "improved"}


def test_a_recipe_that_names_the_mean_has_it_judged_in_every_run(nights, project):
    project.recipe(training={}, metrics={"step_time_mean_s": {}})
    rows = [nights.train(stalls) for stalls in [{30: 60}] * 6 + [{30: 60, 60: 60}] * 2]
    assert ending(rows)[:2] == ("regressed", "step_time_mean_s")


def test_compare_shows_the_median_beside_the_mean(nights, project):
    rows = [nights.train(stalls) for stalls in [{}] * 6 + [every(3, 15)]]
    shown = project.cli("compare", rows[0]["run_id"], rows[-1]["run_id"]).out
    assert re.search(r"median step time .* within noise", shown)
    assert re.search(r"mean step time .*\+6\d\.\d%.* worse", shown)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (FALLING, [*FALLING[:-12], *[4.2] * 12], "regressed"),
        (FALLING, [*FALLING[:-1], 9], "steady"),
        (FALLING, [*FALLING[:-9], *[15] * 8, FALLING[-1]], "steady"),
        ([7] * 14, [7] * 7 + [9] * 7, "regressed"),
        (FALLING, [*FALLING[:-25], *[40] * 8, *FALLING[-17:]], "steady"),
        ([7] + [1e-5] * 30, [7] + [0.02] * 30, "steady"),
        ([7] + [0] * 30, [7] + [0.001] * 30, "steady"),
        ([7] + [1e-5] * 30, [7] + [2] * 30, "regressed"),
    ],
)
def test_a_loss_that_ends_lastingly_higher_is_a_regression(nights, before, after, verdict):
    last = [nights.train(losses=losses) for losses in [before] * 6 + [after] * 2][-1]
    assert last["verdict"] == verdict
    assert verdict == "steady" or last["verdict_metric"] == "final_loss"


def test_an_ingested_run_that_diverged_is_invalid_unless_the_recipe_turns_the_checks_off(nights, project):
    climbing = [7 * 1.36**step for step in range(30)]
    row = nights.train(losses=climbing)
    assert (row["status"], row["metrics"]["final_loss"], len(json.loads(row["loss_curve"]))) == ("invalid", None, 30)
    assert "training diverged" in row["reason"]

    project.recipe(training={"check_loss": False})
    rows = [nights.train(losses=losses) for losses in [[7] * 30] * 6 + [climbing]]
    assert column(rows[-1:], "status", "verdict", "fingerprint") == [("ok", "steady", row["fingerprint"])]


def test_what_was_stored_before_these_metrics_were_judged_gives_a_baseline_and_no_incident(nights, project):
    for stalls in [{}] * 6 + [every(3, 15)] * 4:
        nights.train(stalls)
    old = [row.without_verdict().with_(metric_specs={}) for row in open_results(results_of(project)).read()]
    project.site(results="var/upgraded.db")
    open_results(results_of(project)).write(old)

    assert nights.train(every(3, 15))["verdict"] == "steady"
    assert set(column(project.rows(), "verdict")) == {"no_baseline", "steady"}
    assert ending([nights.train(every(3, 30)) for _ in range(2)]) == (
        "regressed",
        "step_time_mean_s",
        "demo:2026-03-12",
    )


def results_of(project):
    return project.planned()[0].results


@pytest.mark.parametrize(
    ("requests", "metrics", "worse", "expected"),
    [
        (640, {}, {"ttft_p99": 4000}, "ttft_p99_ms"),
        (199, {}, {"tpot_p99": 400}, "tpot_p99_ms"),
        (640, {}, {"ttft_p99": 410}, None),
        (32, {}, {"ttft_p99": 4000}, None),
        (32, {"ttft_p99_ms": {}}, {"ttft_p99": 4000}, "ttft_p99_ms"),
        (640, {"ttft_p99_ms": {"judged": False}}, {"ttft_p99": 4000}, None),
    ],
)
def test_tails_are_judged_where_a_point_has_enough_requests(nights, serving, requests, metrics, worse, expected):
    # One request of the 200 that the recipe asks for may have failed.
    serving.local(load={"concurrency": [4], "requests": max(requests, 200 * (requests > 100))}, metrics=metrics)
    last = [nights.serve(requests, **tails) for tails in [{}] * 6 + [worse] * 2][-1]
    assert last["verdict"] == ("regressed" if expected else "steady")
    assert expected in (None, last["verdict_metric"])
