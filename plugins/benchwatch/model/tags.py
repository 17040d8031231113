"""What an image's tag says about its place among others: a date, or a version."""

import datetime as dt
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from benchwatch.model.images import split_image
from benchwatch.model.names import natural_order

_IMAGES_KEPT = 8192  # Many recipes measure the same ones.
_DATE = re.compile(r"(?<![0-9a-f])(20\d\d)([-_.]?)(\d\d)\2(\d\d)(?![a-f])|(?<=dev)(20\d\d)()(\d\d)(\d\d)")
_VERSION = re.compile(r"([a-z_-]*?)v?(\d{1,9}(?:\.\d{1,9})*)((?:[-+_.]|rc|dev|[ab]\d+$).*)?")
_PRERELEASE = re.compile(r"[-_.]?(rc|dev|pre|alpha|beta|[ab]\d)")


def tag_of(image: str | None) -> str:
    """On a local cluster an image can be any text, such as a bare version."""
    repository, tag = split_image(image or "")
    return (tag or repository.rpartition("/")[2]).lower()


@lru_cache(maxsize=_IMAGES_KEPT)
def tag_date(image: str | None) -> dt.date | None:
    for match in _DATE.finditer(tag_of(image)):
        year, _, month, day = (part for part in match.groups() if part is not None)
        try:
            return dt.date(int(year), int(month), int(day))
        except ValueError:
            continue
    return None


@lru_cache(maxsize=_IMAGES_KEPT)
def _version(image: str | None) -> tuple[str, Any] | None:
    """Return the tag's family, such as `nightly-`, and its place in that family."""
    if not (match := _VERSION.fullmatch(tag_of(image))):
        return None
    rest = match[3] or ""
    numbers = [int(number) for number in match[2].split(".")]
    return match[1], (numbers, not _PRERELEASE.match(rest), natural_order(rest))


def version_places(images: Iterable[str | None]) -> dict[str | None, Any] | None:
    """Return a sort key for each image, if their tags are versions of one family."""
    versions = {image: _version(image) for image in images}
    families = {version and version[0] for version in versions.values()}
    return versions if len(families) == 1 and None not in families and not any(map(tag_date, versions)) else None


@lru_cache(maxsize=_IMAGES_KEPT)
def names_one_build(image: str | None) -> bool:
    """Return False for a moving tag such as `latest`, which names many builds."""
    return bool(tag_date(image) or _version(image) or re.search(r"[0-9a-f]{7}", image or ""))
