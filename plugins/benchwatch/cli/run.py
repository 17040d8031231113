"""`benchwatch run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from benchwatch.cli import options
from benchwatch.cli.options import Exit, print_json, tell

if TYPE_CHECKING:
    from benchwatch.steps.judge import Judgement


def run(
    recipe: options.RecipeName,
    images: options.Images = None,
    publish: Annotated[bool, typer.Option("--publish", help="Add the results to the series.")] = False,
    date: options.Date = None,
    settings: options.Settings = None,
    timeout: options.Timeout = None,
    artifacts: options.Artifacts = None,
    comment: options.Comment = None,
    site: options.SiteFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a recipe, once for each image, and print the rows. They are trials unless published."""
    import asyncio

    from benchwatch.campaigns.by_hand import check_stores, run_by_hand
    from benchwatch.cli.orders import prepared_runs, request_for, site_for
    from benchwatch.clusters.access import access_outside_airflow

    request = request_for(date, publish=publish, comment=comment)
    planned = prepared_runs(recipe, site_for(site, artifacts), request, images or [], settings or [], timeout)
    runs = [(each.run, access_outside_airflow(each.run.recipe.cluster, each.run.cluster)) for each in planned]
    check_stores(planned[0].run)
    conclude(asyncio.run(run_by_hand(runs)), as_json)


def conclude(judgement: "Judgement", as_json: bool) -> None:
    if as_json:
        print_json([row.model_dump(mode="json") for row in judgement.rows])
    else:
        _show(judgement)
    for line in [*judgement.regressions, *judgement.failures]:
        tell(line)
    raise typer.Exit(Exit.FAILED if judgement.failures else Exit.REGRESSION if judgement.regressions else Exit.FINE)


def _show(judgement: "Judgement") -> None:
    from rich.console import Console

    from benchwatch.report.table import print_rows

    print_rows(judgement.rows, Console())
    for folder in dict.fromkeys(filter(None, (row.artifacts_url for row in judgement.rows))):
        print(f"Artifacts: {folder}")
    for warning in dict.fromkeys(warning for row in judgement.rows for warning in row.warnings):
        print(f"Warning: {warning}")
