"""Finds the rows of an image that a person names, in full or in any short form that benchwatch prints."""

import re
from collections.abc import Iterable

from benchwatch.model.errors import InputError
from benchwatch.model.images import digest_in, split_image, without_digest
from benchwatch.model.row import Row


def rows_named(rows: Iterable[Row], name: str) -> list[Row]:
    """Return the rows of the image that `name` means: its full name, its end, its tag, or the start of its digest.

    A short name that fits images in several repositories is refused.
    """
    rows, name = [row for row in rows if row.image], name.strip()
    start = digest_in(name) or digest_in(f"@{name}")
    if start and (pinned := [row for row in rows if (_digest_of(row) or "").startswith(start)]):
        return pinned
    wanted, candidates = without_digest(name), [row for row in rows if not (start and _digest_of(row))]
    if exact := [row for row in candidates if without_digest(row.image or "") == wanted]:
        return exact
    ending = re.compile(rf"(.*/|.*:(?=[^/]*$)){re.escape(wanted)}")
    found = [row for row in candidates if ending.fullmatch(without_digest(row.image or ""))]
    if len(repositories := {split_image(row.image or "")[0] for row in found}) > 1:
        raise InputError(f"'{name}' is an image in {' and in '.join(sorted(repositories))}. Give its full name.")
    return found


def _digest_of(row: Row) -> str | None:
    return digest_in(row.image) or row.image_digest
