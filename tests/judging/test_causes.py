"""What is blamed for a slowdown, on histories as teams have them."""

import datetime as dt
import math
import random

import pytest

from benchwatch.campaigns.controls import doubts_in, shared
from benchwatch.judging.events import events_of
from benchwatch.model.events import undelivered
from benchwatch.model.metrics import BUILT_IN
from tests.judging.test_verdicts import CALM, image, judgement, nights, noisy, own, two
from tests.support.fleet import fleet_history
from tests.support.rows import START, row

DIGEST = "sha256:" + "a" * 64


def on(day, name, seconds, **fields):
    at = START + dt.timedelta(day)
    return row(name, seconds, date=at.date(), listed_at=at, **fields)


def calm():
    return [on(day, image(day), seconds) for day, seconds in enumerate(CALM)]


@pytest.mark.parametrize("reruns", [1, 2])
@pytest.mark.parametrize("levels", [(1.1, 1.21, 1.21, 1.21), (1.3, 1.3, 1.45, 1.45), (1.08, 1.5, 1.5, 1.5)])
def test_two_steps_are_two_culprits_and_the_last_good_image_is_good(levels, reruns):
    second = 10 + levels.index(levels[-1])
    for seed in range(12):
        runs = [noisy([1] * 10 + list(levels), 0.005, f"{seed}/{each}") for each in range(reruns)]
        found = judgement(nights([*runs[0][:10], *list(zip(*runs, strict=True))[10:]]))
        assert [each.incident.first_bad_image for each in found.found] == [image(10), image(second)]
        assert [each.main.size for each in found.regressions] == pytest.approx(
            [math.log(levels[0]), math.log(levels[-1] / levels[0])], abs=0.025
        )
        assert {each.last_good_image for each in found.rows[10:]} == {image(9)}


def test_a_night_that_was_slow_once_is_not_the_last_good_image():
    last = judgement(nights([*CALM, 1.6, 1.2, 1.2, 1.2])).rows[-1]
    assert (last.verdict, last.last_good_image) == ("regressed", image(7))


def with_a_race(seed, nodes=None):
    """Half of the runs from night 12 to night 39 are slow, and a slow run is run again."""
    rng, rows = random.Random(seed), []
    for night in range(60):
        first = None
        for _ in range(2):
            is_slow = 12 <= night < 40 and rng.random() < 0.5
            fields = {"rerun_of": first, "node_names": nodes[is_slow] if nodes else []}
            rows.append(row(image(night), (1.3 if is_slow else 1) * rng.gauss(1, 0.005), **fields))
            if first or not is_slow:
                break
            first = rows[-1].run_id
    return rows


def test_an_image_that_slows_half_of_its_runs_is_one_incident_that_says_so():
    outcomes = []
    for seed in range(20):
        found = [each.incident for each in judgement(with_a_race(seed)).found]
        outcomes.append([("in only some runs" in each.description, each.state) for each in found])
    assert outcomes.count([(True, "recovered")]) >= 17, outcomes


def test_runs_that_are_slow_on_one_node_only_are_that_nodes_fault():
    [found] = judgement(with_a_race(0, nodes=[["a", "b"], ["a", "sick"]])).found
    assert (found.incident.cause, found.incident.first_bad_image) == ("cluster", None)
    assert "only the runs on sick were slow" in found.incident.description


def test_a_tag_that_is_pushed_again_and_slower_is_judged_by_its_newest_runs():
    again = [on(7 + hours / 24, image(7), 1.2) for hours in (5, 6)]
    assert [each.verdict for each in judgement([*calm(), again[0]]).rows[-2:]] == ["steady", "suspect"]
    found = judgement([*calm(), *again])
    assert [each.verdict for each in found.rows[-3:]] == ["steady", "regressed", "regressed"]
    mended = judgement([*calm(), *again, on(7.5, image(7), 1.0)])
    assert (mended.rows[-1].verdict, mended.found[0].incident.state) == ("improved", "recovered")


@pytest.mark.parametrize("days_apart", [1, 0.01])
def test_the_same_digest_getting_slower_is_the_cluster(days_apart):
    times = noisy([1] * 6 + [1.3] * 6, 0.003)
    runs = [on(8 + at * days_apart, "demo:2026-03-09", each, image_digest=DIGEST) for at, each in enumerate(times)]
    found = judgement([*calm(), *runs])
    assert [each.verdict for each in found.rows[8:16]] == ["steady"] * 6 + ["cluster_changed"] * 2
    assert [(each.incident.cause, each.incident.first_bad_image) for each in found.found] == [("cluster", None)]


def test_a_move_to_another_cluster_blames_no_image_unless_a_control_does():
    rows = [each.with_(cluster="new" if at > 7 else "old") for at, each in enumerate(nights([*CALM, *[1.2] * 3]))]
    found = judgement(rows)
    assert [each.verdict for each in found.rows[8:]] == ["cluster_changed", "cluster_changed", "steady"]
    assert "the recipe moved there from 'old'" in found.rows[8].verdict_detail
    rows[9] = rows[9].with_(fast_controls=["control"])
    assert judgement(rows).rows[-1].first_bad_image == image(8)


def test_slow_controls_of_a_later_step_do_not_excuse_an_open_regression():
    rows = nights([*CALM, 1.2, 1.2, (1.5, 1.5), 1.5])
    rows[10] = rows[10].with_(slow_controls=["one", "two"])
    found = judgement(rows)
    assert [each.incident.cause for each in found.found] == ["unconfirmed", "cluster"]
    assert (found.rows[-1].verdict, found.rows[-1].first_bad_image) == ("regressed", image(8))


def test_an_image_keeps_the_credit_for_what_it_mends_on_the_night_of_the_clusters_recovery():
    rows = two([*CALM, *[1.2] * 5, 1], [*CALM, 1, 1, 1, 1.3, 1.3, 1])
    rows[9] = rows[9].with_(slow_controls=["one", "two"])
    last = judgement(rows).rows[-1]
    assert (last.verdict, last.verdict_metric) == ("improved", "b")


def test_a_control_of_one_metric_says_nothing_of_an_unrelated_one():
    def doubts(rows):
        return list(doubts_in(judgement(rows).regressions, [rows[-1].run_id]))

    times, memory = (doubts(each) for each in (nights([*CALM, 1.2, 1.2]), own([*CALM, 1.2, 1.2])))
    assert [len(shared(each)) for each in (times + times, times + memory)] == [1, 2]


def with_means(*pairs):
    specs = {name: BUILT_IN[name] for name in ("step_time_s", "step_time_mean_s")}
    times = [*zip(CALM, CALM, strict=True), *pairs]
    rows = [
        row(image(n), metrics=dict(zip(specs, each, strict=True)), metric_specs=specs) for n, each in enumerate(times)
    ]
    return judgement(rows)


def test_a_mean_that_parts_from_the_median_is_called_stalls():
    for pairs in ([(1, 1.6)], [(1, 1.6)] * 2, [(1.05, 1.6)] * 2):
        assert with_means(*pairs).rows[-1].verdict_detail.startswith("stalls: mean step time")
    assert "demo: stalls: " in with_means(*[(1, 1.6)] * 2).found[0].incident.description
    found = with_means(*[(1.2, 1.21)] * 2)
    assert (found.rows[-1].verdict_metric, found.found[0].incident.metric) == ("step_time_s", "step_time_s")
    assert "more among" not in found.found[0].incident.description


def test_one_image_is_one_incident_in_all_its_recipes_and_a_late_one_is_an_update():
    first, late = (judgement(nights([*CALM, 1.2, 1.2], recipe=name)) for name in ("a", "b"))
    assert first.found[0].incident.incident_id == late.found[0].incident.incident_id
    [told] = undelivered(events_of(first), set())
    assert [each.headline for each in undelivered([*events_of(first), *events_of(late)], set(told.keys))] == [
        f"Update: {image(8)} is slower"
    ]


def test_a_slow_run_that_its_rerun_overturned_names_its_nodes():
    rows = nights([*CALM, (1.3, 1.0)], node_names=["a"])
    rows[8] = rows[8].with_(node_names=["sick-1", "sick-2"])
    found = judgement(rows)
    [event] = undelivered(events_of(found), set())
    assert all("sick-1, sick-2" in each for each in (found.rows[8].verdict_detail, event.line))


def test_a_small_fleet_is_told_the_right_causes():
    right = [each for seed in range(4) for each in fleet_history(seed, nights=40, recipes=8).outcomes().right]
    assert len(right) > 5
    assert sum(right) >= 0.8 * len(right)


def states(rows):
    return judgement(rows).standings[0].on(START.date(), None).states


@pytest.mark.parametrize("broken", [None, "demo:2026-13-08-typo", "demo:2027-01-01", image(7)])
def test_a_recipe_that_failed_and_then_ran_well_has_not_failed(broken):
    failed = on(7.2, broken, 1, status="failed", reason="typo", recorded_at=START + dt.timedelta(hours=1))
    assert "failed" in states([*calm()[:7], failed])
    assert states([*calm()[:7], failed, on(7, image(7), 1, recorded_at=START + dt.timedelta(hours=2))]) == ["steady"]


def test_a_rerun_of_one_point_hides_nothing_and_a_failed_point_keeps_its_regression():
    def sweep(night, times, **fields):
        return [
            row(image(night), seconds or 1, run_id=f"night-{night}", point=point, campaign="nightly", **fields).with_(
                status="ok" if seconds else "failed", reason=None if seconds else "it broke"
            )
            for point, seconds in zip(("c1", "c2"), times, strict=True)
        ]

    rows = [each for night, seconds in enumerate([*CALM, 1.2, 1.2]) for each in sweep(night, (1, seconds))]
    last = sweep(10, (1.3, None), run_missed_slo=True, slo_detail="too slow")
    rerun = row(image(10), 1, point="c1", rerun_of="night-10", campaign="nightly")
    assert {"regressed", "failed", "slo_missed"} == set(states([*rows, *last, rerun]))


def test_the_secondary_metrics_do_not_blunt_the_step_times_alarm():
    alone = judgement(nights([*CALM, 1.2])).rows[-1]
    assert with_means((1.2, 1.2)).rows[-1].threshold == alone.threshold
