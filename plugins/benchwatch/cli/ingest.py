"""The command `benchwatch ingest`."""

from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchwatch.cli import options

if TYPE_CHECKING:
    from benchwatch.model.run import Run


def ingest(
    recipe: options.RecipeName,
    path: Annotated[Path, typer.Argument(help="A log, a result file or a folder.")],
    image: Annotated[str, typer.Option("--image", help="The image that made the result.")],
    trial: Annotated[bool, typer.Option("--trial", help="Judge the result, but keep it out of the series.")] = False,
    date: Annotated[
        str | None,
        typer.Option(metavar="YYYY-MM-DD", help="The result's date. The default is the image's date, or today."),
    ] = None,
    track: options.Track = None,
    settings: options.Settings = None,
    comment: options.Comment = None,
    site: options.SiteFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Record a result that was made elsewhere as the recipe's, and judge it."""
    from benchwatch.campaigns import ingest
    from benchwatch.campaigns.images import build_named
    from benchwatch.campaigns.planning import RunSpec, one_recipe, plan_all
    from benchwatch.cli.ending import end_run
    from benchwatch.cli.run_specs import request_for, site_for
    from benchwatch.model.errors import BenchwatchError
    from benchwatch.model.images import Build
    from benchwatch.model.tags import names_one_build, tag_date
    from benchwatch.recipes.recipe_template import RecipeTemplate
    from benchwatch.registry.builds import Builds

    own_site, build = site_for(site), Build(image=image)
    template = reduce(RecipeTemplate.with_setting, settings or [], one_recipe(own_site, recipe).on_track(track))
    with suppress(BenchwatchError):  # The result may be older than all that the registry keeps.
        build = build_named(template, image, Builds(own_site)) if names_one_build(image) else build
    built = build.built_at.date() if build.built_at else tag_date(image)
    request = request_for(date or (built and built.isoformat()) or None, publish=not trial, comment=comment)
    request = request.with_(origin=f"{ingest.origin_of(path)}/{trial}", built_at=build.built_at)

    def run_for(repeat: int) -> "Run":
        spec = RunSpec(template, request.with_(origin=f"{request.origin}/{repeat}"), build.image, launchable=False)
        return plan_all([spec], own_site)[0].run.with_(warnings=[])

    end_run(ingest.ingest(path, run_for), as_json)
