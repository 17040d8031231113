"""The order in which the GPU budget's queue admits runs."""

import datetime as dt
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchwatch.campaigns.backfill import MAX_RUNS
from benchwatch.fleet.queue import Queue, QueueEntry
from benchwatch.model.names import MAX_NAME_LENGTH

START = dt.datetime(2026, 3, 1, tzinfo=dt.UTC)


def entry(name, gpus, second, **more):
    since = START + dt.timedelta(seconds=second)
    return QueueEntry(
        **{"name": name, "attempt": "a", "gpus": gpus, "budget": 16, "plan": name, **more}, since=since, expires=since
    )


def admitted(queue):
    return [each.name for each in queue.entries if each.is_admitted]


def order_of_starts(waiting):
    """While a run that takes the whole budget holds it, they all join; then each ends as soon as it has started."""
    queue, order = (
        Queue().with_requests([entry("holder", 16, -1)], START).with_requests(waiting, START).without(["holder"]),
        [],
    )
    while waiting:
        started = admitted(queue := queue.with_requests(waiting, START))
        assert started
        order.append("+".join(sorted(started)))
        queue, waiting = queue.without(started), [each for each in waiting if each.name not in started]
    return order


def test_small_runs_do_not_pass_a_large_one():
    queue = Queue().with_requests([entry("holder", 8, 0), entry("large", 16, 1)], START)
    assert admitted(queue.with_requests([entry("small", 4, 2)], START)) == ["holder"]
    assert order_of_starts([entry("a", 8, 0), entry("large", 16, 1), entry("b", 4, 2), entry("c", 12, 3)]) == [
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
    waiting = [entry(str(index), 16, index, campaign=campaign) for index, campaign in enumerate(campaigns)]
    assert "".join(order_of_starts(waiting)) == order


def test_priority_counts_within_a_plan_alone():
    night = [entry("low", 16, 0, plan="night"), entry("high", 16, 2, plan="night", priority=1)]
    assert order_of_starts([*night, entry("other", 16, 3, priority=9)]) == ["high", "low", "other"]


def test_a_cleared_run_queues_anew():
    queue = Queue().with_requests([entry("run", 16, 0), entry("other", 16, 1)], START)
    queue = queue.with_requests([entry("run", 16, 2, attempt="b")], START)
    assert (admitted(queue), queue.positions()["run"].ahead) == ([], 1)


@given(
    st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=40),
    st.lists(st.integers(1, 16), min_size=6, max_size=6),
)
def test_the_budget_holds_whoever_asks_or_leaves_in_whichever_order(events, sizes):
    queue = Queue()
    for who, leaves in events:
        own = entry(str(who), sizes[who], who, campaign=["backfill", "nightly", None][who % 3])
        queue = queue.without([own.name]) if leaves else queue.with_requests([own], START)
        assert sum(each.gpus for each in queue.entries if each.is_admitted) <= 16


def test_the_largest_backfill_fits_into_a_config_map():
    details = {"attempt": "a" * 12, "budget": 4096, "campaign": "backfill", "priority": 10, "plan": "p" * 8}
    entries = [entry(f"{number:0{MAX_NAME_LENGTH}}", 1024, 0.123456, **details) for number in range(MAX_RUNS)]
    assert len(Queue(entries=entries).model_dump_json(exclude_defaults=True)) < 2**20


def test_the_stored_queue_keeps_the_keys_that_other_versions_read():
    at = "2026-03-01T00:00:00Z"
    stored = {"turns": [{"name": "run", "attempt": "a", "gpus": 8, "budget": 16, "since": at, "expires": at}]}
    queue = Queue.model_validate_json(json.dumps(stored))
    assert [each.name for each in queue.entries] == ["run"]
    assert json.loads(queue.without(["another"]).model_dump_json(exclude_defaults=True)) == stored
