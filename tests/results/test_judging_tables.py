"""What the judge asks of a store, so that a night's work does not grow with the history."""

import datetime as dt

from benchwatch.model.incident import Incident, JudgingState, Tally
from benchwatch.results.query import Query
from benchwatch.results.schema import INCIDENTS, JUDGING_STATE, LIST
from tests.results.support import AWKWARD, count, reopened, sql
from tests.support.rows import START, row


def at(microseconds):
    return START + dt.timedelta(microseconds=microseconds)


def filled(table, **fields):
    """Return a record with a value in every column, whatever fields its model has."""
    values = {"STRING": AWKWARD, "INT64": 3, "FLOAT64": 0.1, "BOOL": True, "DATE": START.date(), "TIMESTAMP": at(7)}
    values[LIST] = ["a", AWKWARD]
    return table.model(**{name: values[kind] for name, kind in table.columns.items()} | fields)


def incident(name, **fields) -> Incident:
    return filled(INCIDENTS, **{"regression_id": name, "cause": "image", "recipe": "a", "state": "open", **fields})


def state(recipe, **fields) -> JudgingState:
    return filled(JUDGING_STATE, recipe=recipe, **fields)


def test_a_tally_is_that_of_the_published_rows(store):
    india = dt.timezone(dt.timedelta(hours=5, minutes=30))
    times = [at(0), at(1), at(120_000), at(999_999), at(2_000_000).astimezone(india), at(3_000_045).astimezone(india)]
    a, b = [row(recipe="a", recorded_at=time) for time in times], [row(recipe="b", status="failed")]
    store.write([*a, *b, row(recipe="a", trial=True), row(recipe="c", trial=True)])
    assert store.tallies(None) == {"a": Tally().with_rows(a), "b": Tally(1, 0)}
    assert store.tallies(["b", "c", "none"]) == {"b": Tally(1, 0)}


def test_each_recipe_is_read_from_its_own_time(store):
    times = [0, 1, 500_000, 1_000_000, 1_000_001, 2_000_000]
    cutoffs = {"a": 0, "b": 500_000, AWKWARD: 1_000_000, "d": 2_000_000}
    rows = [
        row(recipe=recipe, recorded_at=at(time), metrics={"own": float(time)})
        for recipe in [*cutoffs, "other"]
        for time in times
    ]
    store.write(rows)
    elsewhere = dt.timezone(dt.timedelta(hours=-8))
    after = {recipe: at(time).astimezone(elsewhere) for recipe, time in cutoffs.items()}
    found = sorted(store.select(Query(recorded_after=after)), key=lambda each: each.listed_at)
    assert found == [each for each in rows if each.recipe in after and each.recorded_at > after[each.recipe]]
    assert len(found) == 10
    assert [(name, len(own)) for name, own in store.by_recipe(Query(["b", "other"], recorded_after=after))] == [
        ("b", 3)
    ]


def test_rows_are_found_by_their_images_digest(store):
    rows = [row(recipe=name, image_digest=digest, metrics={"own": 1.0}) for name in "ab" for digest in ("x", "y", None)]
    store.write([*rows, trial := row(image_digest="x", trial=True, metrics={"own": 2.0})])
    assert store.select(Query(image_digests=["x"])) == [rows[0], rows[3], trial]
    assert store.select(Query(["b"], image_digests=["y", "z"], recorded_after={"b": at(-1)})) == [rows[4]]


def test_a_recipe_has_one_judging_state(store):
    store.write_judging_states([state("a", summary="old"), state("b")])
    store.write_judging_states([state("a", summary="older"), state("a")])
    assert store.judging_states(None) == {"a": state("a"), "b": state("b")}
    assert store.judging_states(["b", "c"], checkpoints=False) == {"b": state("b", checkpoint=None)}
    assert count(store, "judging_state") == 2


def test_incidents_are_added_changed_and_removed(store):
    store.write_incidents([incident("1"), incident("2"), incident("3", recipe="b")])
    moved = incident("1", state="recovered", date=dt.date(2020, 1, 1), run_ids=[])
    store.write_incidents([moved], ["2", "never there"])
    assert store.incidents(None) == [moved, incident("3", recipe="b")]
    store.write_incidents([], ["3"])
    assert (store.incidents(["a"]), store.incidents(["b"])) == ([moved], [])


def test_a_dropped_cache_is_empty_and_is_made_again(store):
    store.write_judging_states([state("a")])
    sql(store, "DROP TABLE {judging_state}")
    store = reopened(store)
    assert store.judging_states(None) == {}
    store.write_judging_states([state("b")])
    assert list(store.judging_states(None)) == ["b"]


def test_an_absent_store_is_empty_and_stays_absent(store, statements):
    store.write([])
    store.write_verdicts([])
    store.write_judging_states([])
    store.write_incidents([])
    store.copy_measurements([])
    assert (store.tallies(None), store.judging_states(None), store.incidents(None)) == ({}, {}, [])
    assert (store.is_current(), statements) == (False, [])
    store.check()
    assert store.is_current()


def test_an_empty_collection_matches_nothing_without_a_query(sqlite, statements):
    sqlite.write([row()])
    statements.clear()
    assert (sqlite.tallies([]), sqlite.judging_states([]), sqlite.incidents([])) == ({}, {}, [])
    assert sqlite.select(Query(recorded_after={})) == sqlite.select(Query(image_digests=[])) == []
    assert statements == []


def test_more_recipes_take_no_more_statements(store, statements, monkeypatch):
    monkeypatch.setattr("benchwatch.results.bigquery._MAX_PARAMETER_BYTES", 4000)
    store.check()

    def night(recipes):
        statements.clear()
        rows = [row(recipe=name, metrics={"own": 0.1 + 0.2}, comment=AWKWARD, warnings=[AWKWARD]) for name in recipes]
        store.write(rows)
        store.write_verdicts(rows := [each.with_(verdict="steady") for each in rows])
        store.write_judging_states([state(name) for name in recipes])
        assert store.select(Query(recorded_after=dict.fromkeys(recipes, at(-1)), trials=False)) == rows
        assert store.judging_states(recipes) == {name: state(name) for name in recipes}
        return len(statements)

    assert night(["one"]) == night([f"many-{number:02}" for number in range(60)])
    if not hasattr(store, "file"):
        assert sum("_staging_" in statement for statement in statements) == 4
        assert not [each for each in store._client.list_tables(store.dataset) if "staging" in each.table_id]
