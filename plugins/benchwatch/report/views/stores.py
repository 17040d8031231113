"""What the views read from."""

import datetime as dt
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from benchwatch.model.errors import InputError
from benchwatch.model.row import Row
from benchwatch.model.run import date_in
from benchwatch.model.site import Site
from benchwatch.recipes.catalog import read_catalog, select
from benchwatch.results import open_results
from benchwatch.results.query import Query
from benchwatch.results.store import ResultStore

RECENT_DAYS = 30


@dataclass(frozen=True)
class Stores:
    results: ResultStore
    artifacts: str

    @classmethod
    def of(cls, site: Site) -> Self:
        return cls(open_results(site.results), site.artifacts)


def whole_run(results: ResultStore, run_id: str) -> list[Row]:
    date: dt.date | None = date_in(run_id)
    rows = results.select(Query(run_ids=[run_id], since=date, until=date)) if date else []
    return sorted(rows, key=lambda row: row.point_order)


def recipes_named(site: Site, store: ResultStore, wanted: Sequence[str], today: dt.date) -> set[str]:
    """Return the recipes that paths, names or globs mean, including those that have rows but no file any more.

    Without any, return the site's recipes and those with a recent row.
    """
    if not wanted:
        recent = store.select(Query(since=today - dt.timedelta(RECENT_DAYS), columns=(), trials=False))
        return {*nightly_by_name(site), *(row.recipe for row in recent)}
    stored, names = store.tallies(None), set()
    for each in wanted:
        with_rows = {name for name in stored if name == each or fnmatchcase(name, each)}
        try:
            catalog = select(site, [each])
            names |= {*(template.name for template in catalog.templates), *catalog.broken}
        except InputError:
            if not with_rows:
                raise
        names |= with_rows
    return names


def nightly_by_name(site: Site) -> Mapping[str, bool]:
    """Return whether each recipe runs every night. One that cannot be read is left out: its nights have failed rows."""
    found = {}
    with suppress(InputError):
        for template in read_catalog(site).templates:
            with suppress(InputError):
                found[template.name] = "nightly" in (own := template.membership).campaigns and not own.quarantined
    return found
