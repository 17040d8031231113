import datetime as dt
import math
import random
import struct

from benchwatch.model.metrics import BUILT_IN, MetricSpec
from benchwatch.results import open_results
from benchwatch.results.query import LIGHT, Query
from tests.results.support import count, sql
from tests.support.rows import START, row

MEMORY = {"memory": MetricSpec(unit="GiB", better="lower", judged=True), "step_time_s": BUILT_IN["step_time_s"]}
LATER = START + dt.timedelta(hours=1)


def with_memory(gigabytes, **fields):
    return row(metrics={"step_time_s": 1.5, "memory": gigabytes}, metric_specs=MEMORY, **fields)


def by_id(rows):
    return sorted(rows, key=lambda each: each.key)


def test_each_measured_metric_is_a_line_and_the_released_columns_stay_filled(store):
    store.write([with_memory(0.0, run_id="a"), with_memory(-2.0, run_id="b", trial=True), row(seconds=None)])
    columns = "run_id, point, metric, value, unit, better, recipe, image, trial"
    assert sql(store, f"SELECT {columns} FROM {{measurements}} ORDER BY run_id, metric") == [
        ("a", "train", "memory", 0.0, "GiB", "lower", "demo", "demo:1", False),
        ("a", "train", "step_time_s", 1.5, "s", "lower", "demo", "demo:1", False),
        ("b", "train", "memory", -2.0, "GiB", "lower", "demo", "demo:1", True),
        ("b", "train", "step_time_s", 1.5, "s", "lower", "demo", "demo:1", True),
    ]
    assert sql(store, "SELECT step_time_s FROM {results} WHERE run_id = 'a'") == [(1.5,)]


def test_each_row_gets_its_own_metrics_from_one_more_query(store, statements):
    names = ["a", "B", "a-b", "é", "z", "🙂", "\uffee"]
    rows = [
        with_memory(float(number), recipe=recipe, trial=trial, run_id=f"{recipe}-{night}")
        if number % 3
        else row(recipe=recipe, trial=trial, run_id=f"{recipe}-{night}")
        for number, (trial, recipe, night) in enumerate((t, r, n) for t in (False, True) for r in names for n in (1, 2))
    ] + [row(recipe="plain")]
    store.write(rows)
    statements.clear()
    found = store.read()
    assert (len(found), [each for each in rows if each not in found], len(statements)) == (len(rows), [], 3)
    statements.clear()
    assert {recipe: by_id(own) for recipe, own in store.by_recipe(Query(names, columns=LIGHT))} == {
        name: [each for each in rows if each.recipe == name and not each.trial] for name in names
    }
    assert len(statements) == 2


def test_a_query_reads_only_the_metrics_that_it_names(store, statements):
    store.write([row(metrics={"step_time_s": 1.0, "mfu": 0.5, "memory": 2.0, "loss": 3.0}, metric_specs=MEMORY)])

    def read(*columns):
        statements.clear()
        [found] = store.select(Query(columns=columns, trials=False))
        return set(found.metrics), found.metric_specs, len(statements)

    assert read("mfu") == ({"mfu"}, {}, 1)
    assert read("loss", "metric_specs") == ({"loss"}, MEMORY, 2)
    assert read("metrics") == ({"step_time_s", "mfu", "memory", "loss"}, {}, 2)


def test_rewriting_a_row_removes_the_measurements_that_it_no_longer_has(store):
    first, neighbour = with_memory(1.0, run_id="a"), with_memory(2.0, run_id="a", point="other")
    store.write([first, neighbour])
    store.write([second := first.with_(metrics={"loss": 3.0})])
    assert (by_id(store.read()), count(store, "measurements")) == ([neighbour, second], 3)
    store.write([third := first.with_(metrics={}, status="failed", recorded_at=LATER)])
    assert (by_id(store.read()), count(store, "measurements")) == ([neighbour, third], 2)


def test_a_metric_may_share_its_name_with_a_column(sqlite):
    sqlite.write([written := row(metrics={"gpus": 0.5, "status": 2.0}, gpus=8)])
    assert sqlite.read() == [written]


def test_floats_come_back_bit_for_bit(store):
    chance = random.Random(1)
    values = [5e-324, 1.7976931348623157e308, 2.0**53 + 2, 0.1 + 0.2, 1e22, 1e23]
    values += filter(math.isfinite, struct.unpack("60d", chance.randbytes(480)))
    rows = [row(metrics={"mfu": value, "own": value}, baseline=value) for value in values]
    store.write(rows)
    assert by_id(store.read()) == by_id(rows)


def test_numbers_that_are_not_finite_are_stored_as_null(sqlite):
    plain = row(seconds=1.0)
    sqlite.write([plain.with_(metrics={"step_time_s": 1.0, "mfu": math.nan, "own": math.inf}, gpu_hours=-math.inf)])
    sqlite.write_verdicts([plain.with_(change=math.inf, baseline=math.nan)])
    assert (sqlite.read(), count(sqlite, "measurements")) == ([plain], 1)


def test_rows_that_a_worker_on_version_1_wrote_are_copied_once(store):
    rows = [with_memory(1.0, run_id=name, recipe=name, trial=name == "c") for name in "abcd"]
    store.write(rows)
    # This is what such a worker's MERGE does to a row: it knows neither `metric_specs` nor `measurements`.
    rewritten = "SET schema_version = 1, step_time_s = NULL, mfu = 0.25, recorded_at = '2026-03-01T01:00:00Z'"
    sql(store, f"UPDATE {{results}} {rewritten} WHERE run_id != 'd'")
    sql(store, f"UPDATE {{trials}} {rewritten} WHERE TRUE")
    old = {"schema_version": 1, "metrics": {"mfu": 0.25}, "metric_specs": {}, "recorded_at": LATER}
    assert by_id(store.read()) == [*(each.with_(**old) for each in rows[:3]), rows[3]]

    def lines():
        return sql(store, "SELECT run_id, metric, value, unit, trial FROM {measurements} ORDER BY run_id, metric")

    before, copied = lines(), [(name, "mfu", 0.25, "fraction", name == "c") for name in "abc"]
    store.copy_measurements(since=START.date() + dt.timedelta(1))
    store.copy_measurements(["a"], START.date())
    assert lines() == copied[:1] + before[2:]
    for _ in range(2):
        store.copy_measurements()
        assert lines() == copied + before[6:]


def test_bigquery_does_not_copy_over_a_rewrite_that_is_under_way(dataset, monkeypatch):
    store, janitor = open_results(dataset), open_results(dataset)
    store.write([row(run_id="a", schema_version=1)])
    upsert = store.upsert
    monkeypatch.setattr(store, "upsert", lambda *given: janitor.copy_measurements() or upsert(*given))
    store.write([new := with_memory(1.0, run_id="a", recorded_at=LATER)])
    assert store.read(trials=False) == [new]
