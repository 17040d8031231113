"""`benchwatch doctor` and `benchwatch janitor`."""

from typing import Annotated

import typer
from typer import Option

from benchwatch.cli import options
from benchwatch.cli.options import Exit, print_json, print_stderr


def doctor(site: options.SiteFile = None, as_json: options.AsJson = False) -> None:
    """Check the programs, cluster rights, queues, buckets, dataset and registries, and say how to fix each problem."""
    from benchwatch.cli.run_specs import request_for, site_for
    from benchwatch.upkeep.doctor import examine

    findings = examine(site_for(site), request_for())
    if as_json:
        print_json([finding.model_dump() for finding in findings])
    else:
        for each in findings:
            print(f"{each.status:<8}{each.check:<9}{each.subject}{f': {each.detail}' if each.detail else ''}")
            if each.fix:
                print(f"{'':<17}{each.fix}")
    raise typer.Exit(Exit.FAILED if any(finding.status == "problem" for finding in findings) else Exit.FINE)


def janitor(
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be done.")] = False,
    cluster: Annotated[list[str] | None, Option("--cluster", help="Clean up only this cluster. Repeatable.")] = None,
    site: options.SiteFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Remove what dead runs left behind, record those runs, and retry the rows that could not be written."""
    from benchwatch.cli.run_specs import site_for
    from benchwatch.clusters.access import access_outside_airflow
    from benchwatch.upkeep.janitor import Janitor

    loaded_site = site_for(site)
    for name in cluster or []:
        loaded_site.cluster(name, "--cluster")
    chores = Janitor(loaded_site, access_outside_airflow, dry_run=dry_run, clusters=cluster or []).sweep()
    if as_json:
        print_json([chore.model_dump() for chore in chores])
    else:
        for chore in (chore for chore in chores if not chore.error):
            print(f"{'To do' if dry_run else 'Done'}: {chore.line}")
        if not chores:
            print("There is nothing to do.")
    for chore in (chore for chore in chores if chore.error):
        print_stderr(chore.line)
    if any(chore.is_refused for chore in chores):
        raise typer.Exit(Exit.BAD_INPUT)
    raise typer.Exit(Exit.FAILED if any(chore.error for chore in chores) else Exit.FINE)
