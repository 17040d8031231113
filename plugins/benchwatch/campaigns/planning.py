"""From recipes to runs that are ready to launch."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from benchwatch.clusters.programs import MissingProgramError
from benchwatch.model.errors import BenchwatchError, InputError, explain
from benchwatch.model.events import Event
from benchwatch.model.row import Row
from benchwatch.model.run import Request, Run, UnlaunchedRuns
from benchwatch.model.site import Site
from benchwatch.model.tags import tag_date
from benchwatch.recipes.catalog import select
from benchwatch.recipes.recipe_template import RecipeTemplate
from benchwatch.recipes.resolve import resolve
from benchwatch.runs.rows import unmeasured_rows, unplanned_row
from benchwatch.steps.prepare import Prepared, prepare


@dataclass(frozen=True)
class RunSpec:
    template: RecipeTemplate
    """On one of its tracks."""
    request: Request
    image: str | None = None
    repeat: int = 0
    launchable: bool = True


@dataclass
class Plan:
    """What a campaign launches, and what it does not. One bad recipe or image leaves the others alone."""

    site: Site
    request: Request
    runs: list[Run] = field(default_factory=list)
    unlaunched: list[Row] = field(default_factory=list)
    news: list[Event] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)
    """What fails the campaign, though no row says so."""

    @property
    def refusal(self) -> UnlaunchedRuns:
        return UnlaunchedRuns(rows=self.unlaunched, results=self.site.results, artifacts=self.site.artifacts)

    def members(self, campaign: str, wanted: Sequence[str]) -> list[RecipeTemplate]:
        """Of the recipes that are `wanted`, else of all, those that list the campaign.

        A file that cannot be read is refused, since it may well list it.
        """
        catalog, found = select(self.site, wanted), []
        self.unlaunched += [unplanned_row(self.request, *broken) for broken in catalog.broken.items()]
        for template in catalog.templates:
            with self.refusing(template):
                found += [template] if campaign in template.membership.campaigns else []
        return found

    @contextmanager
    def refusing(self, template: RecipeTemplate, image: str | None = None) -> Iterator[None]:
        try:
            yield
        except BenchwatchError as error:
            row = unplanned_row(self.request.with_(track=template.track), template.name, str(error), image)
            self.unlaunched.append(row.with_(quarantined=template.data.get("quarantined") is True))

    def prepare(self, orders: Sequence[RunSpec]) -> list[Run]:
        runs = []
        for order, outcome in zip(orders, plan_each(orders, self.site), strict=True):
            with self.refusing(order.template, order.image):
                if isinstance(outcome, InputError):
                    raise outcome
                runs.append(outcome.run)
        return runs

    def skip(self, run: Run, reason: str) -> None:
        self.unlaunched += unmeasured_rows(run, "not_run", reason)


def named_recipes(site: Site, wanted: Sequence[str]) -> list[RecipeTemplate]:
    catalog = select(site, wanted)
    if catalog.broken:
        raise InputError("\n".join(catalog.broken.values()))
    return catalog.templates


def one_recipe(site: Site, wanted: str) -> RecipeTemplate:
    template, *others = named_recipes(site, [wanted])
    if others:
        raise InputError(f"'{wanted}' names {len(others) + 1} recipes, and this takes one")
    return template


def plan_all(orders: Sequence[RunSpec], site: Site) -> list[Prepared]:
    """All of them or an error, so that nothing is launched from a request that is partly wrong."""
    outcomes = plan_each(orders, site)
    if errors := dict.fromkeys(str(outcome) for outcome in outcomes if isinstance(outcome, InputError)):
        raise InputError("\n".join(errors))
    return [outcome for outcome in outcomes if isinstance(outcome, Prepared)]


def plan_each(orders: Sequence[RunSpec], site: Site) -> list[Prepared | InputError]:
    """One outcome for each order. Charts are rendered side by side."""

    async def side_by_side() -> list[Prepared | InputError]:
        slots = asyncio.Semaphore(min(8, os.cpu_count() or 1))

        async def plan_one(order: RunSpec) -> Prepared | InputError:
            try:
                async with slots:
                    return await _plan(order, site)
            except InputError as error:
                return error
            except Exception as error:
                return InputError(f"{order.template.file}: {explain(error)}")

        return await asyncio.gather(*map(plan_one, orders))

    return asyncio.run(side_by_side())


async def _plan(order: RunSpec, site: Site) -> Prepared:
    usual = await _prepared(order, site)
    request = order.request
    built = request.built_at.date() if request.built_at else tag_date(usual.run.recipe.image) or request.date
    older = order.template.for_image_of(built)
    if older.data == order.template.data:
        return usual
    own = await _prepared(replace(order, template=older), site)
    if own.run.recipe.gpus != usual.run.recipe.gpus:
        raise InputError(f"{order.template.file}: `overrides` changes the number of GPUs, which no series can span")
    return replace(own, run=own.run.with_(series_parts=usual.run.fingerprint_parts))


async def _prepared(order: RunSpec, site: Site) -> Prepared:
    run = resolve(order.template, site, order.request.with_(track=order.template.track), order.image, order.repeat)
    try:
        return await prepare(run, launchable=order.launchable)
    except MissingProgramError:
        raise
    except InputError as error:
        raise InputError(f"{order.template.file}: {error}") from None
