"""Turns the options of `plan` and `run` into runs."""

import datetime as dt
import getpass
import os
import uuid
from collections.abc import Sequence
from pathlib import Path

from benchwatch.campaigns.planning import Order, plan_each
from benchwatch.model.errors import InputError
from benchwatch.model.fields import parse_duration
from benchwatch.model.notes import now
from benchwatch.model.run import Request
from benchwatch.model.site import Site
from benchwatch.model.validation import validated
from benchwatch.recipes.catalog import select
from benchwatch.recipes.site import load_site
from benchwatch.steps.prepare import Prepared


def site_for(file: Path | None, artifacts: str | None = None) -> Site:
    site = load_site(file, Path())
    if artifacts is None:
        return site
    return validated(Site, {**site.model_dump(), "artifacts": artifacts}, "--artifacts", Path.cwd())


def request_for(date: str | None = None, *, publish: bool = False, comment: str | None = None) -> Request:
    listed_at = now()
    if date is not None:
        try:
            listed_at = dt.datetime.combine(dt.date.fromisoformat(date), listed_at.timetz())
        except ValueError:
            raise InputError(f"--date: '{date}' is not a date like 2026-03-01") from None
    return Request(
        origin=f"command/{uuid.uuid4()}",
        date=listed_at.date(),
        listed_at=listed_at,
        requested_by=_user(),
        trial=not publish,
        comment=comment,
    )


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return f"uid {os.getuid()}"


def prepared_runs(
    recipe: str,
    site: Site,
    request: Request,
    images: Sequence[str],
    settings: Sequence[str],
    timeout: str | None,
    *,
    launchable: bool = True,
) -> list[Prepared]:
    """All of them or an error, so that nothing is launched from a command that is partly wrong."""
    catalog = select(Path(site.recipes), [recipe])
    if catalog.broken:
        raise InputError("\n".join(catalog.broken.values()))
    if timeout is not None:
        try:
            settings = [*settings, f"timeout={parse_duration(timeout)}"]
        except ValueError as error:
            raise InputError(f"--timeout: {error}") from None
    orders = []
    for draft in catalog.drafts:
        for setting in settings:
            draft = draft.with_setting(setting)
        for place, image in enumerate(images):
            listed = request.with_(listed_at=request.listed_at + dt.timedelta(microseconds=place))
            orders.append(Order(draft, listed, image, images[:place].count(image), launchable))
        orders += [] if images else [Order(draft, request)]
    outcomes = plan_each(orders, site)
    if errors := dict.fromkeys(str(outcome) for outcome in outcomes if isinstance(outcome, InputError)):
        raise InputError("\n".join(errors))
    return [outcome for outcome in outcomes if isinstance(outcome, Prepared)]
