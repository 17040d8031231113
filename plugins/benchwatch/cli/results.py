"""`benchwatch results`."""

from pathlib import Path
from typing import Annotated

import typer

from benchwatch.cli.options import AsJson, SiteFile, print_json


def results(
    recipes: Annotated[
        list[str] | None, typer.Option("--recipe", metavar="NAME", help="Only this recipe's. Repeatable.")
    ] = None,
    site: SiteFile = None,
    as_json: AsJson = False,
) -> None:
    """Print the stored rows, trials included, oldest image first."""
    from rich.console import Console

    from benchwatch.recipes.site import load_site
    from benchwatch.report.table import in_reading_order, print_rows
    from benchwatch.results import open_results

    location = load_site(site, Path()).results
    rows = in_reading_order(open_results(location).read(recipes or None))
    if as_json:
        print_json([row.model_dump(mode="json") for row in rows])
    elif not rows:
        of = f" of {', '.join(recipes)}" if recipes else ""
        print(f"{location} has no rows{of}. `benchwatch run RECIPE` makes one.")
    else:
        print_rows(rows, Console())
        for row in rows:
            if note := row.verdict_detail if row.is_regression else row.reason:
                print(f"{row.title}: {note.splitlines()[0]}")
