import datetime as dt
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchwatch.judging.assess import replay
from benchwatch.judging.slow_nodes import recent_runs, slow_nodes
from benchwatch.judging.verdicts import doubtful
from benchwatch.model.metrics import BUILT_IN, MetricSpec
from benchwatch.model.row import Acceptance
from tests.support.rows import START, row
from tests.support.simulation import sweep_history

CALM = [1.0, 1.004, 0.997, 1.002, 0.995, 1.001, 1.003, 0.998]


def image(night):
    return f"demo:{START.date() + dt.timedelta(night)}"


def nights(times, **fields):
    """A tuple is a night with reruns."""
    rows = []
    for night, own in enumerate(times):
        time, *again = own if isinstance(own, tuple) else [own]
        first = row(image(night), time, **fields)
        rows += [first, *(row(image(night), each, rerun_of=first.run_id, **fields) for each in again)]
    return rows


def judgement(rows, *acceptances):
    return replay(rows, acceptances, rows)


def verdicts(rows, *acceptances):
    return [each.verdict for each in judgement(rows, *acceptances).rows]


def after_calm(*times, **fields):
    return verdicts(nights([*CALM, *times], **fields))[len(CALM) :]


def noisy(levels, noise, seed=0):
    rng = random.Random(seed)
    return [level * math.exp(rng.gauss(0, noise)) for level in levels]


def acceptance(of, **fields):
    return Acceptance(
        run_id=of.run_id, date=of.date, recipe="demo", why="a fix", accepted_by="me", recorded_at=START, **fields
    )


def test_a_verdict_needs_five_earlier_images():
    assert verdicts(nights([1, 1, 1, 1, 1, 1])) == [*["no_baseline"] * 5, "steady"]
    assert set(verdicts(nights([(1,) * 9, 2]))) == {"no_baseline"}


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([1.2], "suspect"),
        ([(1.2, 1.0)], "steady steady"),
        ([(1.2, 1.21)], "regressed regressed"),
        ([(1.1, 1.4)], "suspect suspect"),
        ([1.2, 1.0], "suspect steady"),
        ([1.2, 1.21, 1.2], "regressed regressed regressed"),
        ([1.1, 1.4, 1.0], "suspect suspect steady"),
        ([1.5, 1.0, 1.2, 1.2], "suspect steady regressed regressed"),
        ([(1.2, 1.2), 1.0, 1.0], "regressed regressed improved steady"),
        ([1.4, 1.4, 1.4, 1.2, 1.2, 1.2, 1.2], " ".join(["regressed"] * 7)),
        ([0.8, 0.8, 0.8, 0.8, 1.0, 1.0], "improved improved improved steady regressed regressed"),
        ([0.8, 1.0, 1.0], "improved steady steady"),
    ],
)
def test_what_follows_a_calm_series(times, expected):
    assert after_calm(*times) == expected.split()


def test_a_regression_is_one_alarm_and_stays_open_however_long_it_lasts():
    [regression] = (found := judgement(nights(noisy([1] * 12 + [1.1] * 100, 0.01)))).regressions
    assert (regression.is_open, regression.images_of(regression.main)) == (True, (image(11), image(12)))
    assert {each.verdict for each in found.rows[12:]} == {"regressed"}


def test_a_further_drop_is_another_alarm_and_each_recovers_by_itself():
    found = judgement(nights([*CALM, *[1.1] * 4, *[1.3] * 4, *[1.1] * 3])).regressions
    assert [(each.main.first, each.is_open, each.has_recovered) for each in found] == [
        (8, True, False),
        (12, False, True),
    ]


def test_the_row_says_what_changed_in_plain_words():
    last = judgement(nights([2] * 8 + [2.5, 2.5])).rows[-1]
    assert (last.verdict_metric, last.last_good_image, last.first_bad_image) == ("step_time_s", image(7), image(8))
    assert (last.baseline, last.change) == pytest.approx((2, 0.25))
    assert last.verdict_detail == (
        "step time +25.0% (95% interval +24.6% to +25.4%), from 2 s to 2.5 s; "
        "last good demo:2026-03-08, first bad demo:2026-03-09; cause unconfirmed"
    )


def test_the_interval_holds_the_true_size():
    held = []
    for seed in range(100):
        detail = judgement(nights(noisy([1] * 20 + [1.1] * 5, 0.01, seed))).rows[-1].verdict_detail
        low, high = (
            float(part.strip("%")) for part in detail.partition("interval ")[2].partition(")")[0].split(" to ")
        )
        held.append(low <= 10 <= high)
    assert sum(held) >= 92


def test_the_threshold_follows_the_series_own_noise():
    assert after_calm(1.05, 1.05)[-1] == "regressed"
    assert verdicts(nights([1, 1.05, 0.95, 1.08, 0.93, 1, 1.04, 0.96, 1.05, 1.05]))[-1] == "steady"


def test_slow_nodes_in_the_past_hide_no_regression():
    times = noisy([1] * 20, 0.005)
    times[6], times[11], times[17] = 1.3, 1.15, 1.4
    assert [each.main.first for each in judgement(nights([*times, 1.04, 1.04])).regressions] == [20]


def test_a_slow_drift_is_one_alarm_of_its_whole_size():
    [regression] = judgement(nights(noisy([1] * 15 + [1 + night / 600 for night in range(60)], 0.004))).regressions
    assert (regression.is_open, "drift" in regression.sentence, "step time +9." in regression.sentence) == (True,) * 3


def test_a_change_below_the_smallest_that_matters_is_steady():
    assert after_calm(*[1.04] * 12, min_change=0.05) == ["steady"] * 12


def test_mfu_is_not_judged():
    rows = [row(image(night), metrics={"step_time_s": 1, "mfu": 0.5 if night < 7 else 0.3}) for night in range(10)]
    assert verdicts(rows)[-1] == "steady"


def test_a_floor_needs_no_baseline_but_two_runs():
    low = {"below_floor": "mfu is 0.3, below its floor of 0.4"}
    assert verdicts([row(image(0), **low)]) == ["suspect"]
    assert verdicts([row(image(0), **low), row(image(0))]) == ["no_baseline"] * 2
    found = judgement([row(image(0)), row(image(1), **low), row(image(2), **low), row(image(3))])
    assert [each.verdict for each in found.rows] == ["no_baseline", "regressed", "regressed", "no_baseline"]
    assert [(each.has_recovered, "below its floor" in each.sentence) for each in found.regressions] == [(True, True)]


def test_older_images_correct_the_first_bad_one():
    rows = nights([*CALM, 1, 1, 1.2, 1.2, 1.2, 1.2])
    assert judgement([*rows[:8], *rows[-2:]]).rows[-1].first_bad_image == image(12)
    assert judgement(rows).rows[-1].first_bad_image == image(10)


@pytest.mark.parametrize("accepted", [8, 9, 11])
def test_an_accepted_image_is_the_new_level(accepted):
    rows = nights([*CALM, *[1.2] * 5, 1.4, 1.4])
    found = judgement(rows, acceptance(rows[accepted]))
    assert [each.verdict for each in found.rows[accepted:13]] == ["steady"] * (13 - accepted)
    assert "accepted by me: a fix" in found.rows[accepted].verdict_detail
    assert [each.main.first for each in found.regressions if each.is_open] == [13]
    assert not any(each.has_recovered for each in found.regressions)


def test_an_edit_ends_a_series_and_its_regression_unless_it_is_carried_over():
    rows = nights([*CALM, 1.2, 1.2, 1.2])
    rows[-1] = rows[-1].with_(fingerprint="edited", recorded_at=START + dt.timedelta(1))
    split, joined = judgement(rows), judgement(rows, acceptance(rows[-1], carry_over=True))
    assert (split.rows[-1].verdict, split.regressions[0].is_open) == ("no_baseline", False)
    assert (joined.rows[-1].verdict, joined.regressions[0].is_open) == ("regressed", True)


def test_only_the_published_rows_of_its_own_series_are_a_baseline():
    rows = nights([1] * 6)
    others = {
        "trial": True,
        "status": "failed",
        "fingerprint": "x",
        "recipe": "x",
        "track": "x",
        "campaign": "reproducibility",
    }
    for name, value in others.items():
        assert verdicts([rows[0].with_(**{name: value}), *rows[1:]])[-1] == "no_baseline"


def test_a_trial_is_judged_against_the_series_and_changes_nothing_in_it():
    trials = [row(f"demo:pr-{number}", 2, trial=True, listed_at=START + dt.timedelta(30)) for number in (7, 8)]
    assert verdicts([*nights(CALM), *trials])[-3:] == ["steady", "suspect", "suspect"]


def test_a_failed_row_loses_a_stale_verdict():
    assert verdicts([row(status="failed", verdict="steady")]) == [None]


@pytest.mark.parametrize(("times", "wanted"), [([1.2], [8]), ([1.2, 1.2], [9]), ([1.2] * 3, []), ([(1.1, 1.4)], [])])
def test_a_night_is_run_again_only_if_that_could_change_something(times, wanted):
    found = judgement(nights([*CALM, *times]))
    assert [each.image for each in doubtful(found.histories["demo"], found.rows)] == list(map(image, wanted))


def test_one_image_that_slows_every_figure_of_a_sweep_is_one_regression():
    [regression], _ = sweep_history(1, "plain", nights=45, drop=(30, range(8), 6))
    assert (regression.main.first, regression.confirmed, len(regression.slowdowns)) == (30, 30, 40)


def test_a_node_is_named_if_it_slows_several_recipes_and_its_neighbours_are_not():
    def history(recipe, slow_nodes):
        rows = nights([*CALM, (1.3, 1.0), 1.0], recipe=recipe, node_names=["a", "b"])
        return [*rows[:8], rows[8].with_(node_names=slow_nodes), *rows[9:]]

    def named(*histories):
        rows = [each.with_(recorded_at=each.listed_at) for history in histories for each in history]
        return [
            node.name
            for node in slow_nodes([run for each in judgement(rows).histories.values() for run in recent_runs(each)])
        ]

    assert named(history("one", ["a", "sick"]), history("two", ["a", "sick"])) == ["sick"]
    assert named(history("one", ["a", "sick"]), history("two", ["a", "other"])) == []
    assert named(*(nights([*CALM, 1.3, 1.0], recipe=name, node_names=["a"])[:-1] for name in ("one", "two"))) == []


RUNS = st.lists(st.sampled_from([0.5, 1, 1, 1, 1.01, 1.05, 1.3, 2, 1e6]), min_size=1, max_size=3).map(tuple)


@given(st.lists(RUNS, min_size=1, max_size=40), st.integers(0, 200), st.randoms())
def test_any_series_has_verdicts_that_do_not_depend_on_when_its_runs_ended(times, accepted, rng):
    rows = nights(times)
    words = [acceptance(each) for each in rows[accepted : accepted + 1]]
    found = judgement(rows, *words)
    shuffled = replay(rng.sample(rows, len(rows)), words, rows)
    assert shuffled.rows == found.rows
    assert all(each.verdict and "nan" not in each.verdict_detail for each in found.rows)
    assert all(each.main.first <= each.confirmed < (each.closed or math.inf) for each in found.regressions)


def own(values, better="lower", name="mine", **spec):
    """A history of a recipe's own metric. The step time is calm throughout."""
    specs = {name: MetricSpec(better=better, unit="GiB", **{"judged": True, "source": "a", **spec})}
    return [
        each.with_(metrics={name: value}, metric_specs=specs)
        for each, value in zip(nights(values), values, strict=True)
    ]


@pytest.mark.parametrize(
    ("better", "level", "then", "expected"),
    [
        ("lower", 10, 12, "regressed"),
        ("higher", 10, 12, "improved"),
        ("higher", 10, 0, "regressed"),
        ("higher", 10, -5, "regressed"),
        ("lower", 10, 0, "improved"),
        ("lower", 0, 3, "regressed"),
        ("lower", 0, 0, "steady"),
        ("lower", 0, -3, "improved"),
        ("higher", -100, -110, "regressed"),
        ("lower", -100, -110, "improved"),
        ("higher", -100, -100.5, "steady"),
        ("higher", -0.002, -0.0022, "regressed"),
    ],
)
def test_the_spec_gives_the_direction_and_any_sign_can_be_judged(better, level, then, expected):
    last = judgement(own([level * each for each in CALM] + [then] * 2, better, "tokens_per_second")).rows[-1]
    assert (last.verdict, last.verdict_metric) == (expected, "tokens_per_second")
    if expected == "regressed":
        assert last.baseline == pytest.approx(level, rel=0.01)
        assert last.change == (pytest.approx((then - level) / abs(level), rel=0.02) if level else None)


def test_a_change_from_zero_is_given_in_the_unit():
    assert judgement(own([0] * 8 + [3, 3])).rows[-1].verdict_detail.startswith("mine +3 GiB (95% interval +2.99")


def test_noise_around_zero_is_no_alarm_and_hides_none():
    found = []
    for seed in range(20):
        rng = random.Random(seed)
        rows = own([rng.gauss(0, 1) + 8 * (night >= 50) for night in range(55)])
        found.append([each.main.first for each in judgement(rows).regressions])
    assert found.count([50]) >= 18


def test_each_metric_has_its_own_smallest_change():
    values = [*CALM, *[1.04] * 5]
    assert (verdicts(own(values))[-1], verdicts(own(values, min_change=0.05))[-1]) == ("regressed", "steady")


def test_reading_a_metric_another_way_starts_its_history_anew_and_no_other():
    before, after = own([*CALM, 2, 2])[:8], own([*CALM, 2, 2], source="b")[8:]
    assert verdicts([*before, *after])[-2:] == ["no_baseline"] * 2
    timed = {"step_time_s": BUILT_IN["step_time_s"]}
    rows = [
        each.with_(metrics={**each.metrics, "step_time_s": 1}, metric_specs=each.metric_specs | timed)
        for each in (*before, *after)
    ]
    assert verdicts(rows)[-2:] == ["steady"] * 2


def test_a_newly_judged_metric_has_a_baseline_but_no_incident_for_earlier_nights():
    def history(*values):
        rows = [row(image(n), metrics={"step_time_s": 1, "ttft_p99_ms": value}) for n, value in enumerate(values)]
        judged = {name: BUILT_IN[name].with_(judged=True) for name in ("step_time_s", "ttft_p99_ms")}
        return judgement([*rows[:-2], *(each.with_(metric_specs=judged) for each in rows[-2:])])

    found = history(*CALM, *[1.5] * 8)
    assert (found.regressions, {each.verdict for each in found.rows[5:]}) == ([], {"steady"})
    assert [each.main.first for each in history(*CALM, *[1.5] * 6, 2, 2).regressions] == [14]


def test_a_regression_ends_when_its_metric_is_no_longer_judged():
    rows = own([*CALM, 2, 2, 2])
    found = judgement([*rows[:-1], own([2] * 11, judged=False)[-1]])
    assert ([each.verdict for each in found.rows[-2:]], found.found[0].incident.state) == (["regressed", None], "ended")


def test_a_regression_that_an_edit_ended_takes_no_blame_for_a_later_drift():
    rows = nights(noisy([1] * 8 + [1.2] * 3 + [1] * 15 + [1 + night / 600 for night in range(40)], 0.003))
    found = judgement([*rows[:11], *(each.with_(fingerprint="edited") for each in rows[11:])]).found
    assert [(each.incident.state, each.regression.main.first > 20) for each in found] == [
        ("ended", False),
        ("open", True),
    ]


def two(a, b, /, **limits):
    rows = []
    for night, values in enumerate(zip(a, b, strict=True)):
        specs = {name: MetricSpec(better="lower", judged=not limits, at_most=limits.get(name)) for name in "ab"}
        metrics = dict(zip("ab", values, strict=True))
        missed = "; ".join(filter(None, (specs[name].missed_limit(name, metrics[name]) for name in "ab")))
        rows.append(row(image(night), metrics=metrics, metric_specs=specs, below_floor=missed or None))
    return rows


def test_an_incident_that_has_partly_recovered_describes_what_is_still_worse():
    [found] = judgement(two([*CALM, 1.2, 1.2, 1, 1], [*CALM, *[1.1] * 4])).found
    assert (found.incident.state, found.incident.metric, "demo: b +10" in found.incident.description) == (
        "open",
        "b",
        True,
    )


def test_each_limit_has_its_own_incident():
    found = judgement(two([1, 3, 3, 3, 3, 3, 1], [1, 1, 1, 1, 3, 3, 3], a=2, b=2))
    assert [(each.incident.metric, each.incident.state) for each in found.found] == [("a", "recovered"), ("b", "open")]
    assert (found.rows[-1].verdict_metric, found.rows[-1].first_bad_image) == ("b", image(4))


def test_loosening_a_limit_is_no_recovery():
    [found] = judgement([*two([3] * 2, [1] * 2, a=2), two([3] * 3, [1] * 3, a=5)[-1]]).found
    assert found.incident.state == "ended"
