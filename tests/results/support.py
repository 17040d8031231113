import sqlite3
from contextlib import closing

from benchwatch.results import open_results
from benchwatch.results.schema import TABLES

AWKWARD = 'it\'s "x"; DROP TABLE results; -- \\ `@items` $.a ü 🙂\nsecond line'


def location_of(store):
    return str(store.file) if hasattr(store, "file") else store.location


def reopened(store):
    return open_results(location_of(store))


def sql(store, statement):
    """Run a user's own statement. It names the tables in braces, like {results}."""
    if hasattr(store, "file"):
        with closing(sqlite3.connect(store.file)) as database, database:
            return database.execute(statement.format(**{table.name: table.name for table in TABLES})).fetchall()
    names = {table.name: f"`{store._id(table)}`" for table in TABLES}
    return [tuple(row) for row in store._query(statement.format(**names))]


def count(store, table):
    return sql(store, f"SELECT COUNT(*) AS n FROM {{{table}}}")[0][0]
