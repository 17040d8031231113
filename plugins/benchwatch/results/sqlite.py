"""Rows in a SQLite file, for one host."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from benchwatch.model.errors import ServiceError
from benchwatch.model.row import SCHEMA_VERSION, Row
from benchwatch.results.schema import COLUMNS, KEY_COLUMNS, LIST, from_columns, to_columns
from benchwatch.results.store import PUBLISHED, ResultStore

_TYPES = {"INT64": "INTEGER", "BOOL": "INTEGER", "FLOAT64": "REAL"}
_DEFINITIONS = {name: f'"{name}" {_TYPES.get(kind, "TEXT")}' for name, kind in COLUMNS.items()}
_LISTS = [name for name, kind in COLUMNS.items() if kind == LIST]


class SqliteResults(ResultStore):
    def __init__(self, location: str) -> None:
        self.file = Path(location)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.file, timeout=60, isolation_level=None)) as database:
                database.row_factory = sqlite3.Row
                yield database
        except (sqlite3.Error, OSError) as error:
            raise ServiceError(f"The result store {self.file} cannot be used: {error}") from error

    def _execute(self, table: str, statement: str, rows: Sequence[Row]) -> None:
        with self._connection() as database:
            database.execute("BEGIN IMMEDIATE")
            _migrate(database, table)
            database.executemany(statement, map(_encode, rows))
            database.execute("COMMIT")

    def check(self) -> None:
        self._upsert(PUBLISHED, [])

    def _upsert(self, table: str, rows: Sequence[Row]) -> None:
        names, values = ", ".join(f'"{name}"' for name in COLUMNS), ", ".join(f":{name}" for name in COLUMNS)
        self._execute(table, f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({values})", rows)

    def _update(self, table: str, rows: Sequence[Row], columns: Sequence[str]) -> None:
        changes = ", ".join(f'"{name}" = :{name}' for name in columns)
        self._execute(table, f"UPDATE {table} SET {changes} WHERE run_id = :run_id AND point = :point", rows)

    def _select(self, table: str, recipes: Collection[str] | None) -> list[Row]:
        if not self.file.exists():
            return []
        with self._connection() as database:
            if not _existing_columns(database, table):
                return []
            if recipes is None:
                found = database.execute(f"SELECT * FROM {table}")
            else:
                query = f"SELECT * FROM {table} WHERE recipe IN (SELECT value FROM json_each(?))"
                found = database.execute(query, [json.dumps(list(recipes))])
            return [_decode(dict(columns)) for columns in found]


def _existing_columns(database: sqlite3.Connection, table: str) -> set[str]:
    return {column["name"] for column in database.execute(f"PRAGMA table_info({table})")}


def _migrate(database: sqlite3.Connection, table: str) -> None:
    columns, key = ", ".join(_DEFINITIONS.values()), ", ".join(KEY_COLUMNS)
    database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns}, PRIMARY KEY ({key}))")
    existing = _existing_columns(database, table)
    for name in (name for name in COLUMNS if name not in existing):
        database.execute(f"ALTER TABLE {table} ADD COLUMN {_DEFINITIONS[name]}")
    database.execute(f"CREATE INDEX IF NOT EXISTS {table}_by_series ON {table} (recipe, point, fingerprint)")
    if database.execute("PRAGMA user_version").fetchone()[0] < SCHEMA_VERSION:
        database.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def _encode(row: Row) -> dict[str, Any]:
    columns = to_columns(row)
    return columns | {name: json.dumps(columns[name]) for name in _LISTS}


def _decode(columns: dict[str, Any]) -> Row:
    return from_columns(columns | {name: json.loads(columns.get(name) or "[]") for name in _LISTS})
