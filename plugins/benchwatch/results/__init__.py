"""The result store, which keeps rows, measurements and the judge's state in SQLite or BigQuery."""

from benchwatch.results.store import ResultStore


def open_results(location: str) -> ResultStore:
    """Return the store at a file path or a `bigquery://PROJECT/DATASET` address, without connecting to it yet."""
    if location.startswith("bigquery://"):
        from benchwatch.results.bigquery import BigQueryResults

        return BigQueryResults(location)
    from benchwatch.results.sqlite import SqliteResults

    return SqliteResults(location)
