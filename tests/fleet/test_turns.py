"""The queue as a value."""

import datetime as dt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchwatch.campaigns.backfill import MAX_RUNS
from benchwatch.fleet.queue import Queue, Turn
from benchwatch.model.names import MAX_NAME_LENGTH

START = dt.datetime(2026, 3, 1, tzinfo=dt.UTC)


def turn(name, gpus, second, **more):
    since = START + dt.timedelta(seconds=second)
    return Turn(
        **{"name": name, "attempt": "a", "gpus": gpus, "budget": 16, "plan": name, **more}, since=since, expires=since
    )


def admitted(queue):
    return [each.name for each in queue.turns if each.is_admitted]


def order_of_starts(waiting):
    """While a run that takes the whole budget holds it, they all join; then each ends as soon as it has started."""
    queue, order = Queue().asked_by([turn("holder", 16, -1)], START).asked_by(waiting, START).without(["holder"]), []
    while waiting:
        started = admitted(queue := queue.asked_by(waiting, START))
        assert started
        order.append("+".join(sorted(started)))
        queue, waiting = queue.without(started), [each for each in waiting if each.name not in started]
    return order


def test_small_runs_do_not_pass_a_large_one():
    queue = Queue().asked_by([turn("holder", 8, 0), turn("large", 16, 1)], START)
    assert admitted(queue.asked_by([turn("small", 4, 2)], START)) == ["holder"]
    assert order_of_starts([turn("a", 8, 0), turn("large", 16, 1), turn("b", 4, 2), turn("c", 12, 3)]) == [
        "a",
        "large",
        "b+c",
    ]


@pytest.mark.parametrize(
    ("campaigns", "order"),
    [
        (["backfill", "backfill", "nightly"], "201"),
        (["backfill", None], "01"),
        (["backfill", None, "nightly", "bisect"], "1203"),
        (["reproducibility", "nightly"], "01"),
    ],
)
def test_only_a_backfill_yields_and_only_to_nightly(campaigns, order):
    waiting = [turn(str(index), 16, index, campaign=campaign) for index, campaign in enumerate(campaigns)]
    assert "".join(order_of_starts(waiting)) == order


def test_priority_counts_within_a_plan_alone():
    night = [turn("low", 16, 0, plan="night"), turn("high", 16, 2, plan="night", priority=1)]
    assert order_of_starts([*night, turn("other", 16, 3, priority=9)]) == ["high", "low", "other"]


def test_a_cleared_run_queues_anew():
    queue = Queue().asked_by([turn("run", 16, 0), turn("other", 16, 1)], START)
    queue = queue.asked_by([turn("run", 16, 2, attempt="b")], START)
    assert (admitted(queue), queue.places()["run"].ahead) == ([], 1)


@given(
    st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=40),
    st.lists(st.integers(1, 16), min_size=6, max_size=6),
)
def test_the_budget_holds_whoever_asks_or_leaves_in_whichever_order(events, sizes):
    queue = Queue()
    for who, leaves in events:
        own = turn(str(who), sizes[who], who, campaign=["backfill", "nightly", None][who % 3])
        queue = queue.without([own.name]) if leaves else queue.asked_by([own], START)
        assert sum(each.gpus for each in queue.turns if each.is_admitted) <= 16


def test_the_largest_backfill_fits_into_a_config_map():
    details = {"attempt": "a" * 12, "budget": 4096, "campaign": "backfill", "priority": 10, "plan": "p" * 8}
    turns = [turn(f"{number:0{MAX_NAME_LENGTH}}", 1024, 0.123456, **details) for number in range(MAX_RUNS)]
    assert len(Queue(turns=turns).model_dump_json(exclude_defaults=True)) < 2**20
