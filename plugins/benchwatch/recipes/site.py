"""Finds and reads the site file."""

import os
from pathlib import Path

from benchwatch.model.errors import InputError
from benchwatch.model.site import Site
from benchwatch.model.validation import validated
from benchwatch.recipes.documents import read_mapping


def load_site(given: str | Path | None, project: Path) -> Site:
    """Read the site file at `given`, or else at $BENCHWATCH_SITE, or else at `include/site.yaml` under `project`."""
    file = Path(given or os.environ.get("BENCHWATCH_SITE") or project / "include/site.yaml").expanduser()
    if not file.is_file():
        raise InputError(f"There is no site file at {file}. Name one with --site or $BENCHWATCH_SITE.")
    file = file.absolute()
    return validated(Site, read_mapping(file), file, folder=file.parent)
