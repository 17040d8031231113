"""The dashboard's views as one file that needs no server and no network."""

import datetime as dt
from base64 import b64encode
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from benchwatch.model.names import digest
from benchwatch.model.site import Site
from benchwatch.report.pages import ASSETS, render
from benchwatch.report.views.comparison import comparison
from benchwatch.report.views.overview import overview
from benchwatch.report.views.recipe import RecipeView, recipe_view
from benchwatch.report.views.run import run_view
from benchwatch.report.views.stores import Stores, recipe_files, whole_run

_LATEST_RUNS = 5


def _anchor(view: str, **parameters: Any) -> str:
    return view if view == "overview" else f"{view}-{digest({key: own for key, own in parameters.items() if own}, 10)}"


def _pages_of(view: RecipeView, stores: Stores, airflow_url: str | None) -> Iterator[tuple[str, str, Any]]:
    """Yield the pages of the latest runs and failures, and one comparison."""
    pair = view.pair or ()
    wanted = [*view.runs[:_LATEST_RUNS], *[row for row in view.runs if row.has_failed][:_LATEST_RUNS], *pair]
    runs = {run_id: whole_run(stores.results, run_id) for run_id in dict.fromkeys(row.run_id for row in wanted)}
    yield from (
        (_anchor("run", id=run_id), "run", run_view(rows, airflow_url)) for run_id, rows in runs.items() if rows
    )
    if pair and all(runs[row.run_id] for row in pair):
        before, after = (row.run_id for row in pair)
        yield (
            _anchor("compare", before=before, after=after),
            "compare",
            comparison(stores.results, runs[before], runs[after]),
        )


def report(site: Site, today: dt.date, recipes: Collection[str], days: int, airflow_url: str | None = None) -> str:
    stores = Stores.of(site)
    first = overview(stores.results, today, recipe_files(site))
    first = replace(first, lines=[line for line in first.lines if not recipes or line.status.recipe in recipes])
    pages: dict[str, tuple[str, Any]] = {"overview": ("overview", first)}
    for status in (line.status for line in first.lines):
        if not (view := recipe_view(stores, status.recipe, first.until, [status], status.track, days=days)):
            continue
        pages[_anchor("recipe", name=status.recipe, track=status.track)] = "recipe", view
        for point in view.points if view.points[1:] else ():
            own = (
                view
                if point == view.point
                else recipe_view(stores, status.recipe, first.until, [status], status.track, point, days)
            )
            pages[_anchor("recipe", name=status.recipe, track=status.track, point=point)] = "recipe", own
        pages |= {anchor: (kind, page) for anchor, kind, page in _pages_of(view, stores, airflow_url)}

    def link(view: str, **parameters: Any) -> str | None:
        return f"#{anchor}" if (anchor := _anchor(view, **parameters)) in pages else None

    # As data: URLs, so that no text in them can end their element.
    assets = {name: b64encode(file.read_bytes()).decode() for name, file in ASSETS.items()}
    return render("report", link, pages=pages, assets=assets, today=today, is_live=False)
