"""A fleet's history in SQLite: one series that is really judged, under a thousand names."""

import datetime as dt
import random
import resource
import sqlite3
from contextlib import closing

from benchmarks.timing import seconds
from benchwatch.model.clock import now
from benchwatch.model.run import UnlaunchedRuns
from benchwatch.report.pages import render
from benchwatch.report.views.overview import overview
from benchwatch.results import open_results
from benchwatch.results.schema import COLUMNS
from benchwatch.results.sqlite import SqliteResults
from benchwatch.steps.judge import judge, rejudge
from tests.support.rows import row

NIGHTS = 3 * 365
TODAY = now().date()


def night(ago, chance, recipe="0"):
    date = TODAY - dt.timedelta(ago)
    fields = {"recipe": recipe, "date": date, "run_id": f"{recipe}-{date:%Y%m%d}-a", "campaign": "nightly"}
    return row(f"trainer:{date}", chance.gauss(1, 0.005), **fields)


def fleet(file, series, nights):
    store, chance = open_results(str(file)), random.Random(1)
    store.write([night(ago, chance) for ago in range(nights, 0, -1)])
    rejudge(store, ["0"])
    own = {"recipe": "n", "run_id": "n || substr(run_id, 2)"}
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(
            "WITH RECURSIVE others(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM others WHERE n + 1 < ?) "
            "INSERT INTO results "
            f"SELECT {', '.join(own.get(name, f'`{name}`') for name in COLUMNS)} FROM results, others ORDER BY date",
            [series],
        )
    return store


def test_judging_a_night(tmp_path, holds, monkeypatch, scale):
    def queries(series):
        file, chance, asked = tmp_path / f"{series}.db", random.Random(2), []
        fleet(file, series, NIGHTS)
        tonight = UnlaunchedRuns(
            rows=[night(0, chance, str(n)) for n in range(series)], results=str(file), artifacts=str(tmp_path)
        )
        with monkeypatch.context() as patch:
            for name in ("_find", "_execute"):
                real = getattr(SqliteResults, name)
                patch.setattr(SqliteResults, name, lambda *given, real=real: asked.append(1) or real(*given))
            took = seconds(lambda: asked.append(judge([], [tonight]).rows))
        assert [bool(each.verdict) for each in asked.pop()] == [True] * series
        file.unlink()
        return len(asked), took

    (few, _), (many, took) = queries(10), queries(round(1000 * scale))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    holds(f"queries, in the {few} for ten series ({took:.0f} s, {megabytes:.0f} MB)", many / few, 1)


def test_the_first_screen(tmp_path, holds, scale):
    def took(series, nights):
        store = fleet(file := tmp_path / "results.db", series, nights)

        def page():
            text = render(
                "page", lambda *_, **__: "x", kind="overview", view=overview(store, TODAY, {}), is_live=True, version=0
            )
            assert text.count("<polyline") == series

        found = seconds(page, 3)
        file.unlink()
        return found

    whole = took(series := round(1000 * scale), NIGHTS)
    holds(f"{whole:.2f} s, in the time for a tenth of the nights", whole / took(series, NIGHTS // 10), 2)
    holds("in the time for a tenth of the series", whole / took(series // 10, NIGHTS), 2, is_a_known_miss=True)
