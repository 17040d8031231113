"""The bisections that a night's new regressions call for."""

import logging
from collections.abc import Sequence

from benchwatch.analysis.cost import cheapest_first
from benchwatch.campaigns.bisect import BisectChoice
from benchwatch.campaigns.images import builds_between, rows_of_image
from benchwatch.judging.cache import assessments
from benchwatch.judging.regressions import Regression
from benchwatch.model.errors import BenchwatchError
from benchwatch.model.row import at_point
from benchwatch.model.run import Run
from benchwatch.model.site import Site
from benchwatch.recipes.recipe_template import RecipeTemplate
from benchwatch.registry.builds import Builds
from benchwatch.results import open_results

log = logging.getLogger(__name__)


def bisections_for(runs: Sequence[Run], templates: Sequence[RecipeTemplate], site: Site) -> list[BisectChoice]:
    """Return one for each bad image with unmeasured ones before it, on the cheapest recipe that it slowed."""
    runs = [run for run in runs if run.request.campaign == "nightly" and "bisect" in run.recipe.campaigns]
    recipes, run_ids = {run.recipe.name for run in runs}, {run.run_id for run in runs}
    found = [
        regression
        for assessment in assessments(open_results(site.results), recipes)
        for regression in assessment.regressions
        if any(
            row.run_id in run_ids
            for row in regression.history.rows_between(regression.confirmed, regression.confirmed + 1)
        )
    ]
    by_name, builds, choices = {template.name: template for template in templates}, Builds(site), {}
    for regression in sorted(found, key=lambda each: cheapest_first(each.main.first_bad)):
        main, bad = regression.main, regression.main.first_bad
        is_a_step = main.metric and main.previous_image and not main.is_gradual and not main.is_intermittent
        is_an_image = regression.is_open and not regression.is_the_cluster and main.previous_image != bad.image
        if is_a_step and is_an_image and not bad.quarantined and bad.image not in choices:
            try:
                if bad.recipe in by_name and (choice := _choice(regression, by_name[bad.recipe], builds)):
                    choices[bad.image] = choice
            except BenchwatchError as error:
                log.warning("%s is not bisected: %s", bad.title, error)
    return list(choices.values())


def _choice(regression: Regression, template: RecipeTemplate, builds: Builds) -> BisectChoice | None:
    row, good = regression.main.first_bad, regression.main.previous_image
    bad = row.image
    tried = [each for each in regression.history.rows if each.status != "not_run"]
    gap = builds_between(template.on_track(row.track), good, bad, builds)[1:-1]
    if all(rows_of_image(tried, build.image, row.date) for build in gap):
        return None
    point = row.point if at_point(row.point) else None
    metric = regression.main.metric and regression.main.metric.name
    return BisectChoice(recipe=row.recipe, track=row.track, good=good, bad=bad, point=point, metric=metric)
