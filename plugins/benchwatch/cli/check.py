"""`benchwatch check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from benchwatch.cli.options import AsJson, Exit, SiteFile, print_json, tell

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
    from benchwatch.campaigns.planning import Order, plan_each
    from benchwatch.cli.orders import request_for, site_for
    from benchwatch.clusters.programs import MissingProgramError
    from benchwatch.model.errors import InputError
    from benchwatch.recipes.catalog import select
    from benchwatch.recipes.resolve import needs_an_image

    site, request = site_for(site_file), request_for()
    catalog = select(Path(site.recipes), wanted)
    findings = [{"recipe": name, "error": reason, "warnings": []} for name, reason in catalog.broken.items()]
    orders = [Order(draft, request, _ANY_IMAGE if needs_an_image(draft) else None) for draft in catalog.drafts]
    for order, outcome in zip(orders, plan_each(orders, site), strict=True):
        finding: dict[str, Any] = {"recipe": order.draft.name, "error": None, "warnings": []}
        if isinstance(outcome, MissingProgramError):
            finding["warnings"] = [f"it was checked only in part: {outcome}"]
        elif isinstance(outcome, InputError):
            finding["error"] = str(outcome)
        else:
            finding["warnings"] = outcome.run.warnings
        findings.append(finding)
    return sorted(findings, key=lambda finding: str(finding["recipe"]))
