"""Every recipe that lists `nightly`, on the image of the request's date."""

from dataclasses import dataclass
from pathlib import Path

from benchwatch.campaigns.planning import Order, plan_each
from benchwatch.model.errors import InputError
from benchwatch.model.run import Refusal, Request, Run
from benchwatch.model.site import Site
from benchwatch.recipes.catalog import read_catalog

NIGHTLY = "nightly"


@dataclass(frozen=True)
class Plan:
    runs: list[Run]
    refusals: list[Refusal]


def plan_nightly(site: Site, request: Request) -> Plan:
    """A file that cannot be read is refused too, since it may well be a nightly recipe."""
    catalog = read_catalog(Path(site.recipes))
    reasons, orders, runs = dict(catalog.broken), [], []
    for draft in catalog.drafts:
        try:
            if NIGHTLY in draft.campaigns:
                orders.append(Order(draft, request))
        except InputError as error:
            reasons[draft.name] = str(error)
    for order, outcome in zip(orders, plan_each(orders, site), strict=True):
        if isinstance(outcome, InputError):
            reasons[order.draft.name] = str(outcome)
        else:
            runs.append(outcome.run)
    refusals = [
        Refusal(recipe=name, reason=reason, request=request, results=site.results) for name, reason in reasons.items()
    ]
    return Plan(runs, refusals)
