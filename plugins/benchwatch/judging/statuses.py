"""Reads the statuses of recipes from a result store."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Mapping

from benchwatch.judging.cache import standings
from benchwatch.judging.status import RecipeFile, Standing, Status
from benchwatch.results.store import ResultStore

_RETIRED_AFTER = dt.timedelta(days=30)


def statuses(
    store: ResultStore, recipes: Collection[str], today: dt.date, files: Mapping[str, RecipeFile]
) -> list[Status]:
    """Return a status for each track of each recipe. `files` has the site's recipes by name."""
    by_recipe = defaultdict(list)
    for standing in standings(store, recipes):
        by_recipe[standing.status.recipe].append(standing)
    found = []
    for recipe in sorted(recipes):
        tracks = by_recipe[recipe] or [Standing(status=Status(recipe=recipe, states=[]))]
        dates = [each.last_date or today for each in tracks]
        # A track that the recipe has gone on without for a month is no longer one of its tracks.
        found += [
            each.on(today, files.get(recipe))
            for each, date in zip(tracks, dates, strict=True)
            if max(dates) - date <= _RETIRED_AFTER
        ]
    return found
