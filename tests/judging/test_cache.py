"""What the judge keeps in the store equals a replay, and spares it one."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from benchwatch.judging import cache
from benchwatch.judging.cache import assessments, unjudged_recipes, update
from benchwatch.judging.events import events_of
from benchwatch.results import open_results
from tests.judging.lives import NAMINGS, Life, stored_and_replayed

EVENTS = {
    **{"night": 120, "slow_node": 8, "rerun": 10, "step": 6, "recovery": 4, "failure": 4, "retry": 3, "backfill": 3},
    **{"acceptance": 2, "edit": 1, "drift": 1, "margin_moves": 2, "metric_vanishes": 1, "settings_change": 1},
    **{"lone_point": 2, "ingest": 2, "outage": 0.4, "odd_image": 0.4, "other_track": 1, "repeat": 1},
    **{"typo": 0.6, "listed": 0.6, "void": 1.5},
    **{"controls": 3, "same_build_later": 3, "intermittent": 1},
}
WRITES = ("write_verdicts", "write_incidents", "write_judging_states")


class CrashError(Exception):
    pass


@pytest.fixture
def store(tmp_path):
    return open_results(str(tmp_path / "results.db"))


@pytest.fixture
def replays(monkeypatch):
    """The number of rows of each replay that a judge makes."""
    made, real = [], cache.replay
    monkeypatch.setattr(cache, "replay", lambda rows, *others: made.append(len(rows)) or real(rows, *others))
    return made


def happen(life):
    [event] = life.rng.choices(list(EVENTS), list(EVENTS.values()))
    return getattr(life, event)()


def judge_with_a_pause(location, write, meanwhile):
    """Judge, and let something happen just before one of the writes."""
    store = open_results(location)
    real = getattr(store, write)

    def late(*given):
        setattr(store, write, real)
        meanwhile()
        real(*given)

    setattr(store, write, late)
    update(store, ["demo"])


def crash():
    raise CrashError


def live(location, rng, naming, events, check_every):
    life = Life(open_results(location), rng, naming)
    for _ in range(rng.randrange(1, 40)):
        life.night()
    for number in range(1, events + 1):
        happen(life)
        chance = rng.random()
        if chance < 0.06:
            judge_with_a_pause(location, rng.choice(WRITES), lambda: (happen(life), update(life.store, ["demo"])))
        elif chance < 0.09:
            with suppress(CrashError):
                judge_with_a_pause(location, rng.choice(WRITES), crash)
            continue
        elif chance < 0.15:
            continue
        else:
            update(life.store, ["demo"])
        if number % check_every == 0:
            stored, replayed = stored_and_replayed(life.store)
            assert stored == replayed, f"after event {number}"
    return life


@settings(max_examples=4, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 2**32), naming=st.sampled_from(list(NAMINGS)))
def test_after_any_events_and_with_two_judges_at_once_the_store_equals_a_replay(
    tmp_path_factory, replays, seed, naming
):
    replays.clear()
    life = live(str(tmp_path_factory.mktemp("store") / "results.db"), random.Random(seed), naming, 70, check_every=5)
    update(life.store, ["demo"])
    stored, replayed = stored_and_replayed(life.store)
    assert stored == replayed
    assert len(replays) < 45, "Too few nights went on from a checkpoint for this to prove anything."


def test_judges_in_parallel_leave_what_a_replay_finds(store):
    life = Life(store, random.Random(1))
    with ThreadPoolExecutor(3) as pool:
        judges = []
        for night in range(40):
            life.levels["step_time_s"] = 1.2 if 25 < night < 33 else 1
            life.night()
            judges += [pool.submit(update, open_results(str(store.file)), ["demo"]) for _ in range(night % 3)]
        judges.append(pool.submit(update, store, ["demo"]))
    assert [judge.exception() for judge in judges] == [None] * len(judges)
    stored, replayed = stored_and_replayed(store)
    assert (stored, len(stored["incidents"])) == (replayed, 1)


def test_bigquery_keeps_the_same(dataset, replays):
    life = Life(open_results(dataset), random.Random(1))
    life.store.write = lambda rows: None
    rows = [row for _ in range(30) for row in life.night()]
    del life.store.write
    life.store.write(rows)
    update(life.store, ["demo"])
    life.levels["step_time_s"] = 1.2
    for event in (life.night, life.night):
        update(life.store, ["demo"], event())
    stored, replayed = stored_and_replayed(life.store)
    assert (stored, len(stored["incidents"]), replays) == (replayed, 1, [60])


def test_a_regression_its_rerun_its_long_life_and_its_recovery_need_no_replay(store, replays):
    life = Life(store, random.Random(1))
    for _ in range(60):
        life.night()
    update(store, ["demo"])
    life.levels["step_time_s"] = 1.2
    ids, sizes = set(), []
    for event in (life.night, lambda: life._run(life.build, rerun_of=life.runs[-1][1][0].run_id), *[life.night] * 60):
        update(store, ["demo"], event())
        ids |= {each.incident_id for each in store.incidents(["demo"])}
        sizes.append(len(store.judging_states(["demo"])["demo"].checkpoint))
    assert [each.state for each in store.incidents(["demo"])] == ["open"]
    for event in (life.recovery, *[life.night] * 25):
        update(store, ["demo"], event())
    [incident] = store.incidents(["demo"])
    assert (incident.state, {incident.incident_id}, replays) == ("recovered", ids, [120])
    assert sizes[-1] < 1.3 * sizes[0]


@pytest.mark.parametrize("naming", NAMINGS)
def test_ordinary_nights_need_no_replay_after_a_backfill_a_list_or_an_odd_image(store, replays, naming):
    life = Life(store, random.Random(1), naming)
    for _ in range(30):
        life.night()
    life._run(1, campaign="backfill", listed_at=life.runs[-1][1][0].listed_at)
    life.listed()
    life.night(image="demo:v99.1")
    life.night(image="demo:mian", status="failed")
    life.night()
    update(store, ["demo"])
    for _ in range(25):
        update(store, ["demo"], life.night())
    stored, replayed = stored_and_replayed(store)
    assert (stored, len(replays)) == (replayed, 1)


def test_only_the_recipe_whose_past_changed_is_replayed(store, replays):
    lives = [Life(store, random.Random(1), recipe=name) for name in ("one", "two")]
    for life in lives:
        for _ in range(30):
            life.night()
    update(store, ["one", "two"])
    lives[0]._run(1, campaign="backfill")
    lives[1].night()
    assert sorted(unjudged_recipes(store)) == ["one", "two"]
    update(store, ["one", "two"])
    assert (replays, unjudged_recipes(store)) == ([60, 60, 62], [])


def test_an_incident_keeps_its_id_when_a_backfill_moves_its_first_bad_image(store):
    life = Life(store, random.Random(1))
    for night in range(15):
        life.night(slower=1.2 if night > 11 else 1)
    update(store, ["demo"])
    [before] = store.incidents(["demo"])
    life._run(25, slower=1.2, campaign="bisect")
    update(store, ["demo"])
    [after] = store.incidents(["demo"])
    assert (before.first_bad_image, after.first_bad_image) == (life.image(26), life.image(25))
    assert after.incident_id == before.incident_id


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM results WHERE run_id = 'demo-28'",
        "DELETE FROM judging_state",
        "UPDATE judging_state SET checkpoint = 'AAAA'",
        "UPDATE judging_state SET summary = '{}'",
    ],
)
def test_a_deleted_row_or_a_damaged_state_costs_only_a_replay(store, replays, damage):
    life = Life(store, random.Random(1))
    for night in range(30):
        life.night(slower=1.2 if night > 26 else 1)
    update(store, ["demo"])
    with closing(sqlite3.connect(store.file)) as database, database:
        database.execute(damage)
    update(store, ["demo"], life.night(slower=1.2))
    stored, replayed = stored_and_replayed(store)
    assert (stored, len(replays)) == (replayed, 2)


def test_events_have_the_same_keys_from_a_checkpoint_as_from_a_replay(store, replays):
    """Otherwise a failure that lasts longer than the rows that are kept would be reported again."""
    life = Life(store, random.Random(1))
    life.night()
    life.absent = {"margin"}
    keys = []
    for status in ("failed", "ok"):
        for _ in range(30):
            update(store, ["demo"], rows := life.night(status=status))
            [assessment] = assessments(store, ["demo"], rows)
            keys += [(each.headline, *each.keys) for each in events_of(assessment) if not each.follows]
    assert len(replays) <= 3
    assert sorted(headline for headline, *_ in set(keys)) == ["Failed", "Not measured", "demo:2026-03-06 is worse"]


def test_a_regression_that_an_edit_ends_at_once_does_not_stay_among_the_kept_rows(store, replays):
    life = Life(store, random.Random(1))
    for night in range(12):
        life.night(slower=1.2 if night > 9 else 1)
    life.fingerprint = "edited"
    for _ in range(25):
        update(store, ["demo"], life.night())
    [assessment] = assessments(store, ["demo"])
    assert (len(assessment.histories["demo"].builds), len(replays)) == (20, 1)
    assert [each.state for each in store.incidents(["demo"])] == ["ended"]


@pytest.mark.parametrize("write", WRITES)
def test_a_judge_that_is_overtaken_repairs_what_it_wrote_over(store, write):
    life = Life(store, random.Random(1))
    for _ in range(25):
        life.night()
    update(store, ["demo"])
    life.night(slower=1.2)
    judge_with_a_pause(str(store.file), write, lambda: update(store, ["demo"], life.night(slower=1.2)))
    stored, replayed = stored_and_replayed(store)
    assert (stored, len(stored["incidents"]), unjudged_recipes(store)) == (replayed, 1, [])
