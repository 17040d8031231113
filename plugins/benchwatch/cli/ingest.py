"""`benchwatch ingest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchwatch.cli import options
from benchwatch.cli.run import conclude

if TYPE_CHECKING:
    from benchwatch.model.run import Run


def ingest(
    recipe: options.RecipeName,
    path: Annotated[Path, typer.Argument(help="A log, a result file or a folder.")],
    image: Annotated[str, typer.Option("--image", help="The image that made the result.")],
    trial: Annotated[bool, typer.Option("--trial", help="Judge the result, but keep it out of the series.")] = False,
    date: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="Else the tag's date, else today.")] = None,
    settings: options.Settings = None,
    comment: options.Comment = None,
    site: options.SiteFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Record a result that was made elsewhere as the recipe's, and judge it."""
    from benchwatch.analysis.order import tag_date
    from benchwatch.campaigns import ingest
    from benchwatch.cli.orders import prepared_runs, request_for, site_for
    from benchwatch.model.errors import InputError

    own_site, built = site_for(site), tag_date(image)
    request = request_for(date or (built and built.isoformat()) or None, publish=not trial, comment=comment)
    request = request.with_(origin=f"{ingest.origin_of(path)}/{trial}")

    def run_for(repeat: int) -> "Run":
        own = request.with_(origin=f"{request.origin}/{repeat}")
        planned = prepared_runs(recipe, own_site, own, [image], settings or [], None, launchable=False)
        if len(planned) > 1:
            raise InputError(f"'{recipe}' names {len(planned)} recipes, and a result belongs to one")
        return planned[0].run.with_(warnings=[])

    conclude(ingest.ingest(path, run_for), as_json)
