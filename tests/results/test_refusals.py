"""Stores and rows that this version of benchwatch does not understand."""

from pathlib import Path

import pytest

from benchwatch.model.errors import InputError, ServiceError
from benchwatch.results import open_results
from benchwatch.results.schema import PUBLISHED
from benchwatch.steps.judge import write_what_was_kept
from benchwatch.steps.record import record
from tests.compatibility.released import Released
from tests.results.support import count, reopened, sql
from tests.support.rows import row

NEWER = "has schema version 99, but this benchwatch knows only versions up to 2, so upgrade benchwatch to use it."


def set_version(store, version):
    if hasattr(store, "file"):
        sql(store, f"PRAGMA user_version = {version}")
    else:
        table = store._existing(PUBLISHED)
        table.labels = {"benchwatch_schema": str(version)}
        store._client.update_table(table, ["labels"])


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_newer_store_is_neither_read_nor_written(store):
    store.write([first := row()])
    set_version(store, 99)
    store = reopened(store)
    for use in (
        *(store.read, store.check, store.is_current, store.newest_date, store.copy_measurements),
        *(lambda: store.write([row()]), lambda: store.write_verdicts([first]), lambda: store.tallies(None)),
    ):
        with pytest.raises(InputError, match=NEWER):
            use()
    assert count(store, "results") == 1


@pytest.mark.parametrize(
    "command",
    [
        "results",
        "status",
        "plan pretrain",
        "ingest pretrain train.log --image trainer:2026-03-20",
        "report --out state/report.html",
        "run pretrain",
        "nightly --date 2026-03-09",
        "accept pretrain --image trainer:2026-03-07 --why because",
        "compare trainer:2026-03-06 trainer:2026-03-07 --recipe pretrain",
    ],
)
def test_a_command_refuses_a_newer_store_in_one_sentence(project, monkeypatch, command):
    released = Released(project.folder)
    monkeypatch.chdir(project.folder)
    project.write("train.log", "completed step: 0, seconds: 1.0, TFLOP/s/device: 1.0, loss: 1.0\n")
    set_version(open_results(released.results), 99)
    before = files_in(project.folder / "state")
    assert project.refusal(*command.split()) == f"The result store {released.results} {NEWER}\n"
    assert files_in(project.folder / "state") == before


@pytest.mark.parametrize("command", ["doctor", "janitor"])
def test_the_upkeep_commands_refuse_it_too(project, command):
    project.site(results="results.db")
    project.recipe()
    (store := open_results(str(project.folder / "results.db"))).check()
    set_version(store, 99)
    assert NEWER in project.refusal(command)


def test_a_record_step_that_meets_a_newer_store_keeps_its_rows(project):
    project.recipe()
    run, _ = project.planned()
    store = open_results(run.results)
    store.check()
    set_version(store, 99)
    before = Path(run.results).read_bytes()
    with pytest.raises(ServiceError, match=NEWER):
        record(run)
    assert Path(run.results).read_bytes() == before
    set_version(store, 2)
    write_what_was_kept(run.store, run.results)
    assert [each.run_id for each in store.read()] == [run.run_id]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("status = 'voided'", "the unknown value 'voided' for status"),
        ("status = NULL", "no value for status"),
        ("mfu = 'high'", "the unknown value 'high' for mfu"),
        ("recorded_at = 'last night'", "the unknown value 'last night' for recorded_at"),
        ("warnings = 'slow'", "the unknown value 'slow' for warnings"),
        ("metric_specs = '[1'", "the unknown value '[1' for metric_specs"),
        ("recipe = x'ff'", "the unknown value b'\\xff' for recipe"),
    ],
)
def test_an_unreadable_value_is_named_with_its_row(project, change, said):
    project.site(results="results.db")
    store = open_results(str(project.folder / "results.db"))
    store.write([row(run_id="fine"), row(run_id="edited")])
    sql(store, f"UPDATE results SET {change} WHERE run_id = 'edited'")
    assert f"table results, the row with run_id 'edited' and point 'train' has {said}. " in project.refusal("results")
