"""Rows in a SQLite file, for one host."""

import datetime as dt
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from benchwatch.model.errors import ServiceError
from benchwatch.model.row import SCHEMA_VERSION, Row
from benchwatch.results.query import Query
from benchwatch.results.schema import PUBLISHED, Stored, Table, to_columns
from benchwatch.results.store import ResultStore

_TYPES = {"INT64": "INTEGER", "BOOL": "INTEGER", "FLOAT64": "REAL"}


class SqliteResults(ResultStore):
    def __init__(self, location: str) -> None:
        self.file = Path(location)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.file, timeout=60, isolation_level=None)) as database:
                yield database
        except (sqlite3.Error, OSError) as error:
            raise ServiceError(f"The result store {self.file} cannot be used: {error}") from error

    def _execute(self, table: Table[Stored], statement: str, rows: Sequence[Stored]) -> None:
        with self._connection() as database:
            with suppress(sqlite3.OperationalError):  # Another writer is setting it.
                database.execute("PRAGMA journal_mode = WAL")  # A judge reads for minutes, while other runs write.
            database.execute("BEGIN IMMEDIATE")
            _migrate(database, table)
            database.executemany(statement, map(_encode, rows))
            database.execute("COMMIT")

    def check(self) -> None:
        self._upsert(PUBLISHED, [])

    def _upsert(self, table: Table[Stored], rows: Sequence[Stored]) -> None:
        names, values = (
            ", ".join(f'"{name}"' for name in table.columns),
            ", ".join(f":{name}" for name in table.columns),
        )
        self._execute(table, f"INSERT OR REPLACE INTO {table.name} ({names}) VALUES ({values})", rows)

    def _update(self, table: Table[Stored], rows: Sequence[Stored], columns: Sequence[str]) -> None:
        changes = ", ".join(f'"{name}" = :{name}' for name in columns)
        same = " AND ".join(f"{name} = :{name}" for name in table.key)
        self._execute(table, f"UPDATE {table.name} SET {changes} WHERE {same}", rows)

    def _select(self, table: Table[Stored], query: Query) -> Iterator[Stored]:
        found = self._find(
            table, query, lambda existing: ", ".join(f'"{n}"' for n in query.columns_of(table, existing))
        )
        return (_decode(table, columns) for columns in found)

    def _newest_date(self, table: Table[Row], query: Query) -> dt.date | None:
        dates = (each.get("newest") for each in self._find(table, query, lambda _: "MAX(date) AS newest"))
        return next(map(dt.date.fromisoformat, filter(None, dates)), None)

    def _find(self, table: Table[Stored], query: Query, what: Callable[[set[str]], str]) -> Iterator[dict[str, Any]]:
        """`what` is given the columns that the table has."""
        if not self.file.exists():
            return
        tests = {f"{name} IN (SELECT value FROM json_each(?))": json.dumps(own) for name, own in query.among.items()}
        tests |= {test: str(day) for test, day in (("date >= ?", query.since), ("date <= ?", query.until)) if day}
        with self._connection() as database:
            if existing := _existing_columns(database, table):
                statement = f"SELECT {what(existing)} FROM {table.name} WHERE {' AND '.join(tests) or 'TRUE'}"
                # With the plus, it sorts what it has found; without, it would walk all years by the recipes' index.
                found = database.execute(
                    f"{statement} ORDER BY {'+' * (not query.recipes)}recipe", list(tests.values())
                )
                names = [column[0] for column in found.description]
                yield from (
                    {name: own for name, own in zip(names, row, strict=True) if own is not None} for row in found
                )


def _existing_columns(database: sqlite3.Connection, table: Table[Stored]) -> set[str]:
    return {column[1] for column in database.execute(f"PRAGMA table_info({table.name})")}


def _migrate(database: sqlite3.Connection, table: Table[Stored]) -> None:
    definitions = {name: f'"{name}" {_TYPES.get(kind, "TEXT")}' for name, kind in table.columns.items()}
    columns, key = ", ".join(definitions.values()), ", ".join(table.key)
    database.execute(f"CREATE TABLE IF NOT EXISTS {table.name} ({columns}, PRIMARY KEY ({key}))")
    existing = _existing_columns(database, table)
    for name in (name for name in definitions if name not in existing):
        database.execute(f"ALTER TABLE {table.name} ADD COLUMN {definitions[name]}")
    clustering = ", ".join(table.clustering)
    database.execute(f"CREATE INDEX IF NOT EXISTS {table.name}_by_series ON {table.name} ({clustering})")
    database.execute(f"CREATE INDEX IF NOT EXISTS {table.name}_by_date ON {table.name} (date)")
    if database.execute("PRAGMA user_version").fetchone()[0] < SCHEMA_VERSION:
        database.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def _encode(row: Stored) -> dict[str, Any]:
    return {name: json.dumps(value) if isinstance(value, list) else value for name, value in to_columns(row).items()}


def _decode(table: Table[Stored], columns: dict[str, Any]) -> Stored:
    lists = {name: json.loads(text) for name in table.lists if (text := columns.get(name))}
    return table.record_of(columns | lists)
