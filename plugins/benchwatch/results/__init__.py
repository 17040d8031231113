"""Where rows are kept: SQLite or BigQuery."""

from benchwatch.results.store import ResultStore


def open_results(location: str) -> ResultStore:
    if location.startswith("bigquery://"):
        from benchwatch.results.bigquery import BigQueryResults

        return BigQueryResults(location)
    from benchwatch.results.sqlite import SqliteResults

    return SqliteResults(location)
