"""The result store, which keeps rows, measurements and the judge's state in SQLite or BigQuery."""

from collections.abc import Mapping

from benchwatch.model.site import Site
from benchwatch.results.renames import RenamedResults
from benchwatch.results.store import ResultStore


def open_results(location: str, renames: Mapping[str, str] | None = None) -> ResultStore:
    """Return the store at a file path or a `bigquery://PROJECT/DATASET` address, without connecting to it yet.

    What is stored under a key of `renames` is read as that of the recipe which the key maps to.
    """
    if renames:
        return RenamedResults(open_results(location), renames)
    if location.startswith("bigquery://"):
        from benchwatch.results.bigquery import BigQueryResults

        return BigQueryResults(location)
    from benchwatch.results.sqlite import SqliteResults

    return SqliteResults(location)


def results_of(site: Site) -> ResultStore:
    """Return the site's store, in which each renamed recipe has the history of its earlier names."""
    from benchwatch.recipes.catalog import renames_in

    return open_results(site.results, renames_in(site))
