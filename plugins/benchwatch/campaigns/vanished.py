"""Finds the new recipes that look like a renaming of one whose file has gone."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchwatch.model.run import Run
from benchwatch.model.site import Site
from benchwatch.recipes.catalog import read_catalog
from benchwatch.results import open_results
from benchwatch.results.query import Query
from benchwatch.runs.rows import unmeasured_rows


def likely_renames(site: Site, runs: Sequence[Run]) -> Iterator[tuple[str, str]]:
    """Yield a recipe's name and a warning, if it began after another ended whose last results have its fingerprint."""
    if not runs or not Path(site.recipes).is_dir():
        return
    catalog = read_catalog(site)
    store, present = open_results(site.results, catalog.renames), {each.name for each in catalog.templates}
    vanished = store.tallies(None).keys() - present - catalog.broken.keys()
    by_fingerprint: dict[tuple[str, str | None], dict[str, dt.datetime]] = defaultdict(dict)
    for name, rows in store.by_recipe(Query(vanished, columns=["fingerprint", "void"])):
        results = sorted((row for row in rows if row.status == "ok" and not row.void), key=lambda r: r.recording_order)
        for row in {row.point: row for row in results}.values():
            by_fingerprint[row.point, row.fingerprint][name] = results[-1].recorded_at
    alike = {
        (run.recipe.name, old): ended
        for run in (runs if by_fingerprint else ())
        for row in unmeasured_rows(run, "not_run", None)
        for old, ended in by_fingerprint.get((row.point, row.fingerprint), {}).items()
    }
    own = store.by_recipe(Query({name for name, _ in alike}, columns=()))
    began = {name: min(row.recorded_at for row in rows) for name, rows in own}
    for (name, old), ended in sorted(alike.items()):
        if began.get(name, ended) >= ended:
            yield (
                name,
                f"it has the fingerprint of '{old}', which has results but no file. If it is that recipe, "
                f"add `renamed_from: [{old}]` to keep its baseline and its open incidents.",
            )
