"""`benchwatch check`."""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from benchwatch.cli.options import AsJson, Exit, SiteFile, print_json, tell

if TYPE_CHECKING:
    from benchwatch.campaigns.planning import Order
    from benchwatch.recipes.drafts import Draft

_ANY_IMAGE = "registry.invalid/image:given-when-run"


def check(
    recipes: Annotated[
        list[str] | None, typer.Argument(metavar="[RECIPE]...", help="Paths, names or globs; else all.")
    ] = None,
    site: SiteFile = None,
    as_json: AsJson = False,
) -> None:
    """Validate the site and its recipes, without a cluster."""
    findings = _findings(recipes or [], site)
    errors = [finding["error"] for finding in findings if finding["error"]]
    if as_json:
        print_json(findings)
    else:
        for finding in findings:
            print(f"{'error' if finding['error'] else 'ok':<6}{finding['recipe']}")
            for warning in finding["warnings"]:
                print(f"      warning: {warning}")
        print(f"{len(findings) - len(errors)} of {len(findings)} recipes are valid")
    if errors:
        tell("\n".join(dict.fromkeys(errors)))
        raise typer.Exit(Exit.BAD_INPUT)


def _findings(wanted: list[str], site_file: Path | None) -> list[dict[str, Any]]:
    from benchwatch.campaigns.planning import plan_each
    from benchwatch.cli.orders import site_for
    from benchwatch.clusters.programs import MissingProgramError
    from benchwatch.model.errors import InputError
    from benchwatch.recipes.catalog import select

    site = site_for(site_file)
    orders: list[Order] = []
    catalog = select(Path(site.recipes), wanted)
    errors, warnings = dict(catalog.broken), {draft.name: list[str]() for draft in catalog.drafts}
    for draft in catalog.drafts:
        try:
            orders += _orders(draft)
        except InputError as error:
            errors[draft.name] = str(error)
    for order, outcome in zip(orders, plan_each(orders, site), strict=True):
        if isinstance(outcome, MissingProgramError):
            warnings[order.draft.name].append(f"it was checked only in part: {outcome}")
        elif isinstance(outcome, InputError):
            errors.setdefault(order.draft.name, str(outcome))
        else:
            warnings[order.draft.name] += outcome.run.warnings
    return [
        {"recipe": name, "error": errors.get(name), "warnings": list(dict.fromkeys(warnings.get(name, [])))}
        for name in sorted({*errors, *warnings})
    ]


def _orders(draft: "Draft") -> Iterator["Order"]:
    """Each track, and each way to launch it. No registry is asked."""
    from benchwatch.campaigns.planning import Order
    from benchwatch.cli.orders import request_for
    from benchwatch.recipes.resolve import needs_an_image

    for track in draft.tracks:
        source = track.source()
        image = (
            f"{source.repository}:tag@sha256:{'0' * 64}" if source else _ANY_IMAGE if needs_an_image(track) else None
        )
        yield Order(track, request_for(), image)
        for date in track.override_dates:
            built = dt.datetime.combine(date, dt.time(), dt.UTC) - dt.timedelta(days=1)
            yield Order(track, request_for().with_(built_at=built), image)
