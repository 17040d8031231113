"""`benchwatch accept`."""

from typing import Annotated

from typer import Option

from benchwatch.cli import options
from benchwatch.cli.options import print_json


def accept(
    recipe: options.RecipeName,
    image: Annotated[str, Option("--image", help="An image with a published result, or its tag.")],
    why: Annotated[str, Option("--why", help="Stored, and shown with the image's verdict.")],
    carry_over: Annotated[
        bool, Option("--carry-over", help="Instead, join the image's series to the one that an edit ended.")
    ] = False,
    site: options.SiteFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Make an image the recipe's new level, which closes the regressions up to it."""
    from benchwatch.campaigns import accept
    from benchwatch.campaigns.planning import one_recipe
    from benchwatch.cli.run_specs import site_for, user_name
    from benchwatch.results import results_of

    own_site = site_for(site)
    store = results_of(own_site)
    name = recipe if store.tallies([recipe]) else one_recipe(own_site, recipe).name  # Rows need no file.
    assessment = accept.accept(store, name, image, why=why, who=user_name(), carry_over=carry_over)
    if as_json:
        print_json([row.model_dump(mode="json") for row in assessment.rows])
        return
    for row in assessment.rows:
        print(f"{row.title} is {row.verdict or row.status}: {row.verdict_detail or row.reason}")
    for regression in assessment.regressions:
        if regression.is_open:
            is_a_limit = all(each.metric is None for each in regression.lasting)
            hint = " A limit cannot be accepted: change it in the recipe." if is_a_limit else ""
            print(f"Still open: {regression.sentence}{hint and '.'}{hint}")
