"""Writes one row to the store LOCATION, but first stops at PLACE until a line arrives on its standard input.

Usage: python pausing_writer.py LOCATION PLACE. The place is the start of a statement, `backup` (in the middle of
SQLite's), or `update_table:FIELD` in BigQuery.
"""

import datetime as dt
import os
import sqlite3
import sys

from benchwatch.model.row import Row
from benchwatch.results import open_results

location, *places = sys.argv[1:]


def reach(place):
    if places and place.startswith(places[0]):
        places.clear()
        print("paused", flush=True)
        sys.stdin.readline()


class Pausing(sqlite3.Connection):
    def execute(self, statement, *given):
        reach(statement)
        return super().execute(statement, *given)

    def backup(self, target):
        super().backup(target, pages=5, progress=lambda *_: reach("backup"))


if location.startswith("bigquery://"):
    from google.cloud.bigquery import Client

    query, update = Client.query, Client.update_table
    Client.query = lambda client, sql, **keys: reach(sql) or query(client, sql, **keys)
    Client.update_table = lambda client, table, fields, **keys: (
        reach(f"update_table:{fields[0]}") or update(client, table, fields, **keys)
    )
else:
    connect = sqlite3.connect
    sqlite3.connect = lambda *given, **keys: connect(*given, **keys, factory=Pausing)

now = dt.datetime.now(dt.UTC)
times = {"date": now.date(), "listed_at": now, "recorded_at": now}
open_results(location).write([Row(run_id=str(os.getpid()), recipe="new", status="ok", metrics={"own": 1}, **times)])
