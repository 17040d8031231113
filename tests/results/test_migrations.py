"""Migrations, on the store that the release 090c79a really wrote."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from benchwatch.model.errors import ServiceError
from benchwatch.model.row import SCHEMA_VERSION
from benchwatch.results import open_results
from benchwatch.results.migrations import MIGRATIONS
from benchwatch.results.query import Query
from benchwatch.results.schema import METRIC_COLUMNS
from tests.compatibility.released import RELEASES, Released
from tests.results.support import reopened, sql
from tests.support.rows import START, row

WRITER = Path(__file__).with_name("pausing_writer.py")


@pytest.fixture(params=["sqlite", "bigquery"])
def released(request, tmp_path):
    return Released(tmp_path, request.getfixturevalue("dataset") if request.param == "bigquery" else None)


@pytest.fixture
def file(tmp_path):
    return Path(Released(tmp_path).results)


@pytest.fixture
def paused_writer():
    processes = []

    def start(location, place):
        process = subprocess.Popen([sys.executable, WRITER, location, place], stdin=subprocess.PIPE, stdout=-1)
        processes.append(process)
        assert process.stdout.readline() == b"paused\n"
        return process

    yield start
    for process in processes:
        with process:
            process.kill()


def by_key(rows):
    return sorted(rows, key=lambda each: each.key)


def dump(file):
    with closing(sqlite3.connect(file)) as database:
        return [database.execute("PRAGMA user_version").fetchone(), *database.iterdump()]


def beside(file):
    return {each.name: each.read_bytes() for each in file.parent.glob(f"{file.name}*")}


def assert_each_metric_is_there_once(store, rows):
    expected = [(*each.key, name, value, each.trial) for each in rows for name, value in each.metrics.items()]
    assert len(expected) > 200
    assert sorted(sql(store, "SELECT run_id, point, metric, value, trial FROM {measurements}")) == sorted(expected)


def test_every_version_has_its_migration():
    assert list(MIGRATIONS) == list(range(2, SCHEMA_VERSION + 1))


def test_the_metric_columns_are_those_of_the_release():
    printed = json.loads((RELEASES["090c79a"] / "results.json").read_text())
    assert list(METRIC_COLUMNS) == list(printed[0]["metrics"])


def test_the_first_write_migrates_and_an_old_worker_goes_on(released):
    store = open_results(released.results)
    old = store.read()
    assert (len(old), store.judging_states(None), store.incidents(None), store.is_current()) == (34, {}, [], False)
    assert sum(tally.rows for tally in store.tallies(None).values()) == sum(not each.trial for each in old)
    assert not reopened(store).is_current()

    store.write([new := row(metrics={"own": 1.0})])
    assert (reopened(store).is_current(), by_key(store.read())) == (True, by_key([*old, new]))
    assert_each_metric_is_there_once(store, [*old, new])

    released.old_worker("night")
    later = store.read()
    assert (len(later), reopened(store).is_current()) == (37, True)
    store.copy_measurements()
    assert_each_metric_is_there_once(store, later)


def test_a_store_without_trials_or_acceptances_migrates(released):
    store = open_results(released.results)
    for table in ("trials", "acceptances"):
        sql(store, f"DROP TABLE {{{table}}}")
    old = store.read()
    store.check()
    assert_each_metric_is_there_once(store, old)


def test_a_store_with_only_trials_migrates(file):
    store = open_results(str(file))
    sql(store, "DROP TABLE results")
    [trial] = store.read()
    store.check()
    assert dict(sql(store, "SELECT metric, value FROM measurements")) == trial.metrics != {}


def test_reading_changes_nothing_on_disk(file):
    before, store = beside(file), open_results(str(file))
    assert len(store.select(Query(recorded_after={"chat": START}))) == 10
    assert (len(store.read()), len(store.tallies(None)), len(store.acceptances(["finetune"]))) == (34, 4, 1)
    assert (store.is_current(), store.incidents(None), beside(file)) == (False, [], before)


def test_the_backup_is_the_whole_old_store_and_is_made_once(file):
    file.chmod(0o600)
    with closing(sqlite3.connect(file, isolation_level=None)) as worker:
        worker.execute("UPDATE results SET comment = 'This is only in the -wal file.'")
        before = dump(file)
        for _ in range(2):
            open_results(str(file)).write([row()])
    backup = file.with_name("results.db.v1.backup")
    assert set(beside(file)) == {file.name, backup.name}
    assert (dump(backup), backup.stat().st_mode & 0o777) == (before, 0o600)


def test_a_store_that_cannot_be_backed_up_is_not_migrated(file):
    before = dump(file)
    file.with_name("results.db.v1.backup").mkdir()
    with pytest.raises(ServiceError, match=r"its backup .*results\.db\.v1\.backup could not be written"):
        open_results(str(file)).write([row()])
    assert (dump(file), list(file.parent.glob("*partial*"))) == (before, [])


@pytest.mark.parametrize("place", ["backup", "INSERT INTO measurements", "COMMIT"])
def test_sqlite_is_as_it_was_after_a_killed_migration(file, paused_writer, place):
    before, backup, store = dump(file), file.with_name("results.db.v1.backup"), open_results(str(file))
    backup.write_text("an earlier backup")
    writer = paused_writer(file, place)
    writer.kill()
    writer.wait()
    assert dump(file) == before
    assert backup.read_text() == "an earlier backup" if place == "backup" else dump(backup) == before
    store.check()
    assert (dump(backup), set(beside(file))) == (before, {file.name, backup.name})
    assert_each_metric_is_there_once(store, store.read())


@pytest.mark.parametrize("place", ["MERGE", "update_table:labels"])
def test_bigquery_finishes_a_killed_migration(tmp_path, dataset, paused_writer, place):
    store = open_results(Released(tmp_path, dataset).results)
    old, writer = by_key(store.read()), paused_writer(dataset, place)
    writer.kill()
    writer.wait()
    assert (store.is_current(), by_key(store.read())) == (False, old)
    store.check()
    assert reopened(store).is_current()
    assert_each_metric_is_there_once(store, old)


def test_two_processes_migrate_at_once(released, paused_writer):
    """Both have seen version 1 before either goes on."""
    store = open_results(released.results)
    is_sqlite = hasattr(store, "file")
    before = is_sqlite and dump(store.file)
    writers = [paused_writer(released.results, "BEGIN IMMEDIATE" if is_sqlite else "MERGE") for _ in range(2)]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0]
    rows = store.read()
    assert len(rows) == 36
    assert_each_metric_is_there_once(store, rows)
    assert not is_sqlite or dump(f"{store.file}.v1.backup") == before


def test_bigquery_removes_the_doubles_of_two_merges_that_both_inserted(tmp_path, dataset):
    store = open_results(Released(tmp_path, dataset).results)
    store.check()
    sql(store, "INSERT INTO {measurements} SELECT * FROM {measurements}")
    store.copy_measurements()
    assert_each_metric_is_there_once(store, store.read())
    assert store._client.get_table(f"{store.dataset}.run_summary").labels == {"benchwatch_schema": "2"}
    assert sql(store, f"SELECT COUNT(*) FROM `{store.dataset}.run_summary`")[0][0] > 20
