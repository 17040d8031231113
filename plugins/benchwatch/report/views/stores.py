"""What the views read from."""

import datetime as dt
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from benchwatch.model.errors import InputError
from benchwatch.model.row import Row
from benchwatch.model.run import date_in
from benchwatch.model.site import Site
from benchwatch.recipes.catalog import read_catalog
from benchwatch.results import open_results
from benchwatch.results.query import Query
from benchwatch.results.store import ResultStore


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


def nightly_by_name(site: Site) -> Mapping[str, bool]:
    """A recipe that cannot be read is left out: its nights have a failed row."""
    found = {}
    with suppress(InputError):
        for template in read_catalog(site).templates:
            with suppress(InputError):
                found[template.name] = "nightly" in (own := template.membership).campaigns and not own.quarantined
    return found
