import datetime as dt
import random

import pytest

from benchwatch.analysis.order import in_image_order
from benchwatch.analysis.verdict import judged
from tests.support.rows import START, row


def nights(times, **fields):
    return [row(f"demo:{START.date() + dt.timedelta(day)}", time, **fields) for day, time in enumerate(times)]


def verdicts(rows):
    by_id = {each.run_id: each.verdict for each in judged(rows)}
    return [by_id[each.run_id] for each in rows]


def test_a_verdict_needs_five_earlier_images():
    assert verdicts(nights([1, 1, 1, 1, 2, 1, 1.2, 0.8])) == [*["no_baseline"] * 5, "steady", "regressed", "improved"]


def test_the_threshold_widens_with_the_series_own_noise():
    quiet, noisy = [1.0, 1.001, 0.999, 1.002, 0.998, 1.0], [1.0, 1.05, 0.95, 1.08, 0.93, 1.0]
    assert verdicts(nights([*quiet, 1.1]))[-1] == "regressed"
    assert verdicts(nights([*noisy, 1.1]))[-1] == "steady"
    assert verdicts(nights([*noisy, 1.6]))[-1] == "regressed"


def test_a_change_below_the_smallest_that_matters_is_steady():
    assert verdicts(nights([1] * 5 + [1.02]))[-1] == "steady"
    assert verdicts(nights([1] * 5 + [1.02], min_change=0.01))[-1] == "regressed"


def test_the_row_says_what_it_was_compared_with():
    last = judged(nights([2, 2, 9, 2, 2, 2.5]))[-1]
    assert (last.baseline, last.change, last.threshold) == (2, 0.25, 0.03)
    assert "+25.0%" in last.verdict_detail


def test_the_order_in_which_runs_ended_does_not_matter():
    times = [1, 1, 1, 1, 1, 1, 2, 1]
    days = list(range(len(times)))
    random.Random(1).shuffle(days)
    rows = [row(f"demo:2026-03-0{day + 1}", times[day]) for day in days]
    assert [each.image for each in judged(rows) if each.is_regression] == ["demo:2026-03-07"]


def test_repeats_of_an_image_count_once():
    assert set(verdicts([row("demo:1", 1) for _ in range(9)] + [row("demo:2", 2)])) == {"no_baseline"}


def test_trials_failures_and_other_series_are_no_baseline():
    rows = nights([1] * 6)
    for change in ({"trial": True}, {"status": "failed"}, {"fingerprint": "other"}, {"recipe": "other"}):
        assert verdicts([rows[0].with_(**change), *rows[1:]])[-1] == "no_baseline"


def test_a_trial_is_judged_against_the_series():
    trial = row("demo:pr-7", 2, trial=True, listed_at=START + dt.timedelta(30))
    assert verdicts([*nights([1] * 5), trial])[-1] == "regressed"


def test_a_failed_row_loses_a_stale_verdict():
    assert verdicts([row(status="failed", verdict="steady")]) == [None]


@pytest.mark.parametrize(
    "tags",
    [
        ["2025-12-31", "2026-01-02", "2026-01-10"],
        ["z-20251231-ffff", "a-20260102", "0.9.dev20260110"],
        ["1.9", "1.10rc1", "1.10", "1.10.1", "v2"],
        ["build-9", "build-10"],
        ["24.12-py3", "25.04-py3"],
    ],
)
def test_dates_and_versions_order_images(tags):
    rows = [row(f"host:5000/demo:{tag}") for tag in reversed(tags)]
    assert [each[0].image.rpartition(":")[2] for each in in_image_order(rows)] == tags


def test_other_tags_keep_the_place_where_they_were_first_listed():
    rows = [row(f"demo:{tag}") for tag in ["f00dcafe", "12e4567", "1234567", "a20260301b", "f00dcafe"]]
    assert [len(each) for each in in_image_order(reversed(rows))] == [2, 1, 1, 1]
    assert [each[0] for each in in_image_order(reversed(rows))] == rows[:4]


def test_a_moving_tag_is_one_image_for_each_digest():
    rows = [row("demo:latest", image_digest=digest) for digest in "aabc"]
    assert [len(each) for each in in_image_order(rows)] == [2, 1, 1]
