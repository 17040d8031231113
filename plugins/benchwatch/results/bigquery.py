"""Rows in BigQuery. They are merged, never streamed: a streamed row cannot be changed for half an hour."""

import datetime as dt
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from google.api_core.exceptions import GoogleAPIError, NotFound, PreconditionFailed
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_random_exponential

from benchwatch.model.errors import ServiceError
from benchwatch.model.row import SCHEMA_VERSION, Row
from benchwatch.results import run_summary
from benchwatch.results.query import Query
from benchwatch.results.schema import LIST, PUBLISHED, Stored, Table, to_columns
from benchwatch.results.store import ResultStore

VERSION_LABEL = "benchwatch_schema"
_MAX_BATCH_BYTES = 4 * 2**20  # A request may hold 10 MB, and its JSON is escaped once more.
_PATIENCE_S = 120


def _lost_a_race(error: BaseException) -> bool:
    """Another writer changed the table's schema or the same partition, or too many are queued."""
    symptoms = ("concurrent update", "too many dml statements")
    return isinstance(error, PreconditionFailed) or any(text in str(error).lower() for text in symptoms)


_retry_races = retry(
    retry=retry_if_exception(_lost_a_race),
    wait=wait_random_exponential(max=30),
    stop=stop_after_attempt(8),
    reraise=True,
)


class BigQueryResults(ResultStore):
    def __init__(self, location: str) -> None:
        self.location = location
        self.project, self.dataset = location.removeprefix("bigquery://").split("/")
        self._retry = bigquery.DEFAULT_RETRY.with_timeout(_PATIENCE_S)

    @cached_property
    def _client(self) -> bigquery.Client:
        if emulator := os.environ.get("BIGQUERY_EMULATOR_HOST"):
            options = {"api_endpoint": emulator if "://" in emulator else f"http://{emulator}"}
            return bigquery.Client(self.project, AnonymousCredentials(), client_options=options)
        return bigquery.Client(self.project)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (GoogleAPIError, GoogleAuthError, OSError) as error:
            raise ServiceError(f"The result store {self.location} cannot be used: {error}") from error

    def _id(self, table: Table[Stored]) -> str:
        return f"{self.project}.{self.dataset}.{table.name}"

    @_retry_races
    def _query(self, sql: str, *parameters: Any) -> Iterator[Any]:
        """It has run by then. Its pages are fetched as they are read."""
        config = bigquery.QueryJobConfig(query_parameters=list(parameters))
        job = self._client.query(sql, job_config=config, retry=self._retry)
        rows: Iterator[Any] = iter(job.result(retry=self._retry))
        return rows

    def check(self) -> None:
        with self._explained():
            self._migrate(PUBLISHED)
            self._offer_the_summary()

    def expiry(self) -> str | None:
        """A new table inherits both kinds from its dataset."""
        with self._explained():
            table = self._existing(PUBLISHED)
        if table and table.expires:
            return f"BigQuery deletes the table {PUBLISHED.name} on {table.expires:%Y-%m-%d}"
        if table and table.time_partitioning and (ms := table.time_partitioning.expiration_ms):
            return f"BigQuery deletes rows once their date is {dt.timedelta(milliseconds=ms).days} days past"
        return None

    def _upsert(self, table: Table[Stored], rows: Sequence[Stored]) -> None:
        with self._explained():
            self._migrate(table)
            self._merge(table, rows, list(table.columns), insert=True)

    def _update(self, table: Table[Stored], rows: Sequence[Stored], columns: Sequence[str]) -> None:
        with self._explained():
            self._migrate(table)
            self._merge(table, rows, [*table.key, *columns], insert=False)

    def _merge(self, table: Table[Stored], rows: Sequence[Stored], columns: Sequence[str], *, insert: bool) -> None:
        names = [f"`{name}`" for name in columns]
        extracted = ", ".join(_extract(name, table.columns[name]) for name in columns)
        same = " AND ".join(f"stored.{name} = incoming.{name}" for name in table.key)
        # A run's id includes its date, so the dates narrow the statement to the partitions that it touches.
        sql = (
            f"MERGE `{self._id(table)}` AS stored USING ("
            f"SELECT {extracted} FROM UNNEST(JSON_QUERY_ARRAY(@batch)) AS item"
            f") AS incoming ON {same} AND stored.`date` BETWEEN @first AND @last "
            f"WHEN MATCHED THEN UPDATE SET {', '.join(f'{name} = incoming.{name}' for name in names)}"
        )
        if insert:
            values = ", ".join(f"incoming.{name}" for name in names)
            sql += f" WHEN NOT MATCHED THEN INSERT ({', '.join(names)}) VALUES ({values})"
        for batch in _batches(rows, columns):
            self._query(
                sql,
                bigquery.ScalarQueryParameter("batch", "STRING", batch),
                bigquery.ScalarQueryParameter("first", "DATE", min(row.date for row in rows)),
                bigquery.ScalarQueryParameter("last", "DATE", max(row.date for row in rows)),
            )

    def _select(self, table: Table[Stored], query: Query) -> Iterator[Stored]:
        where, parameters = _conditions(query)
        with self._explained():
            if (existing := self._existing(table)) is None:
                return
            columns = ", ".join(
                f"`{name}`" for name in query.columns_of(table, {each.name for each in existing.schema})
            )
            # Two merges that insert one key at the same moment can both succeed.
            found = self._query(
                f"SELECT {columns} FROM `{self._id(table)}` WHERE {where} "
                f"QUALIFY ROW_NUMBER() OVER (PARTITION BY {', '.join(table.key)} ORDER BY recorded_at DESC) = 1 "
                "ORDER BY recipe",
                *parameters,
            )
            for row in found:
                yield table.record_of({name: value for name, value in row.items() if value is not None})

    def _newest_date(self, table: Table[Row], query: Query) -> dt.date | None:
        where, parameters = _conditions(query)
        with self._explained():
            statement = f"SELECT MAX(`date`) AS newest FROM `{self._id(table)}` WHERE {where}"
            return next(self._query(statement, *parameters))["newest"] if self._existing(table) else None

    def _existing(self, table: Table[Stored]) -> bigquery.Table | None:
        try:
            return self._client.get_table(self._id(table), retry=self._retry)
        except NotFound:
            return None

    @_retry_races
    def _migrate(self, wanted: Table[Stored]) -> None:
        found = self._existing(wanted)
        table: bigquery.Table = found or self._create(wanted)
        existing = {field.name for field in table.schema}
        missing: list[bigquery.SchemaField] = [
            _field(*each) for each in wanted.columns.items() if each[0] not in existing
        ]
        version = int(table.labels.get(VERSION_LABEL, 0))
        if missing or version < SCHEMA_VERSION:
            table.schema = [*table.schema, *missing]
            table.labels = {**table.labels, VERSION_LABEL: str(max(version, SCHEMA_VERSION))}
            self._client.update_table(table, ["schema", "labels"], retry=self._retry)
        if wanted == PUBLISHED and (missing or not found):
            with suppress(GoogleAPIError):  # No reason to lose a row. `check` tries again, and reports.
                self._offer_the_summary()

    def _offer_the_summary(self) -> None:
        """A table or view of that name that benchwatch did not make is left as it is."""
        view = bigquery.Table(f"{self.project}.{self.dataset}.{run_summary.NAME}")
        view.view_query = run_summary.query(self._id(PUBLISHED))
        view.labels = {VERSION_LABEL: str(SCHEMA_VERSION)}
        try:
            found = self._client.get_table(view, retry=self._retry)
        except NotFound:
            self._client.create_table(view, exists_ok=True, retry=self._retry)
            return
        if int(found.labels.get(VERSION_LABEL, SCHEMA_VERSION)) < SCHEMA_VERSION:
            self._client.update_table(view, ["view_query", "labels"], retry=self._retry)

    def _create(self, wanted: Table[Stored]) -> bigquery.Table:
        dataset = f"{self.project}.{self.dataset}"
        try:  # Looked up first: a writer need not have the right to create datasets.
            self._client.get_dataset(dataset, retry=self._retry)
        except NotFound:
            self._client.create_dataset(dataset, exists_ok=True, retry=self._retry)
        table = bigquery.Table(self._id(wanted), [_field(*column) for column in wanted.columns.items()])
        table.time_partitioning = bigquery.TimePartitioning(field="date")
        table.clustering_fields = list(wanted.clustering)
        table.labels = {VERSION_LABEL: str(SCHEMA_VERSION)}
        return self._client.create_table(table, exists_ok=True, retry=self._retry)


def _conditions(query: Query) -> tuple[str, list[Any]]:
    """The dates are always there, since a table can be set to refuse a query without them."""
    days = {"since": query.since or dt.date.min, "until": query.until or dt.date.max}
    return " AND ".join(
        ["`date` BETWEEN @since AND @until", *(f"{name} IN UNNEST(@{name}s)" for name in query.among)]
    ), [
        *(bigquery.ScalarQueryParameter(name, "DATE", day) for name, day in days.items()),
        *(bigquery.ArrayQueryParameter(f"{name}s", "STRING", own) for name, own in query.among.items()),
    ]


def _field(column: str, kind: str) -> bigquery.SchemaField:
    if kind == LIST:
        return bigquery.SchemaField(column, "STRING", mode="REPEATED")
    return bigquery.SchemaField(column, kind)


def _extract(column: str, kind: str) -> str:
    if kind == LIST:
        return f"JSON_VALUE_ARRAY(item, '$.{column}') AS `{column}`"
    return f"CAST(JSON_VALUE(item, '$.{column}') AS {kind}) AS `{column}`"


def _batches(rows: Sequence[Stored], columns: Sequence[str]) -> Iterator[str]:
    batch: list[str] = []
    size = 0
    for values in map(to_columns, rows):
        item = json.dumps({name: values[name] for name in columns})
        if batch and size + len(item) > _MAX_BATCH_BYTES:
            yield f"[{','.join(batch)}]"
            batch, size = [], 0
        batch.append(item)
        size += len(item)
    yield f"[{','.join(batch)}]"
