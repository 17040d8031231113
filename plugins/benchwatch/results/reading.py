"""Turns what a back end finds into models. A replay passes every row through here, so this code must stay fast."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any

from pydantic import ValidationError

from benchwatch.model.row import Row
from benchwatch.results.query import Query
from benchwatch.results.schema import (
    MEASUREMENTS,
    METRIC_COLUMNS,
    METRIC_SPECS,
    TRIALS,
    Stored,
    Table,
    Values,
)
from benchwatch.results.session import Session, UnreadableStoreError

_parsed_specs = lru_cache(maxsize=4096)(METRIC_SPECS.validate_json)


def read_records(session: Session, table: Table[Stored], query: Query) -> Iterator[Stored]:
    """Yield the matching records of a table other than `results` and `trials`."""
    if columns := query.columns_of(table, session.columns(table)):
        for found in session.find(table, columns, query):
            values = {name: value for name, value in zip(columns, found, strict=True) if value is not None}
            yield _validated(session, table, values)


def read_rows(session: Session, tables: Sequence[Table[Row]], query: Query) -> Iterator[Row]:
    """Yield the matching rows with their metrics, table by table and ordered by recipe."""
    existing = {table: columns for table in tables if (columns := session.columns(table))}
    measurements = _Measurements(session, list(existing), query)
    for table in existing:
        columns = query.columns_of(table, existing[table])
        metrics = [name for name in columns if name in METRIC_COLUMNS]
        fields = [name for name in columns if name not in METRIC_COLUMNS]
        for found in session.find(table, [*fields, *metrics], query):
            values = {name: value for name, value in zip(fields, found, strict=False) if value is not None}
            measured = zip(metrics, found[len(fields) :], strict=True)
            values["metrics"] = {name: value for name, value in measured if value is not None}
            if values.get("schema_version") == 1:
                # In BigQuery, a worker on version 1 that rewrites a row leaves this column as it was.
                values.pop("metric_specs", None)
            else:
                values["metrics"].update(measurements.of(table is TRIALS, values))
            yield _validated(session, table, values)


class _Measurements:
    """The metrics that have no column. They are read in step with the rows, one recipe at a time."""

    def __init__(self, session: Session, tables: Sequence[Table[Row]], query: Query) -> None:
        self._session, self._tables, self._query = session, tables, query
        self._group: tuple[bool, str] = (False, "")
        self._by_row: dict[tuple[Any, ...], dict[str, float]] = {}

    @cached_property
    def _groups(self) -> Iterator[tuple[tuple[bool, str], Iterator[Sequence[Any]]]]:
        """The query is not made until a row needs it."""
        if self._query.metrics_without_a_column == [] or not self._session.columns(MEASUREMENTS):
            return iter(())
        found = self._session.find_measurements(self._tables, self._query)
        return groupby(found, lambda line: (line[0], str(line[1])))

    def of(self, trial: bool, row: Values) -> dict[str, float]:
        """Return the row's metrics. Rows must be asked for in the order in which the store returns them."""
        wanted = (trial, str(row.get("recipe")))
        while self._group < wanted and (following := next(self._groups, None)):
            self._group, self._by_row = following[0], defaultdict(dict)
            for _, _, run_id, point, recorded_at, metric, value in following[1]:
                self._by_row[run_id, point, recorded_at][metric] = value
        if self._group != wanted:
            return {}
        return self._by_row.get((row.get("run_id"), row.get("point"), row.get("recorded_at")), {})


def _validated(session: Session, table: Table[Stored], values: Values) -> Stored:
    """Return the model for a record's columns. Those that are null or were not read are not in `values`."""
    column = ""
    try:
        for column in table.lists:
            if type(text := values.get(column)) is str:  # SQLite has no arrays.
                values[column] = [] if text == "[]" else json.loads(text)
        if table.model is Row:  # An empty mapping is given too, since pydantic is slow to copy its default.
            column = "metric_specs"
            values[column] = _parsed_specs(values.get(column, "{}"))
        column = ""
        return table.model.model_validate(values)
    except ValueError as error:
        if not column and isinstance(error, ValidationError):
            place = [str(part) for part in error.errors()[0]["loc"]]
            column = place[-1] if place[0] == "metrics" else place[0]
        value = values.get("metrics", {}).get(column, values.get(column))
        record = " and ".join(f"{name} {values.get(name)!r}" for name in table.key)
        raise UnreadableStoreError(
            f"The result store {session.location} cannot be read: in the table {table.name}, the row with {record} "
            f"has {'no value' if value is None else f'the unknown value {value!r:.80}'} for {column}. "
            "Correct or delete that row, or upgrade benchwatch if a newer version wrote it."
        ) from error
