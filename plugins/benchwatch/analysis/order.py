"""The order of a series' images. When a run happened to end never matters."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from benchwatch.model.names import natural_order, split_image
from benchwatch.model.row import Row

_DATE = re.compile(r"(?<![0-9a-f])(20\d\d)([-_.]?)(\d\d)\2(\d\d)(?![a-f])|(?<=dev)(20\d\d)()(\d\d)(\d\d)")
_VERSION = re.compile(r"([a-z_-]*?)v?(\d{1,9}(?:\.\d{1,9})*)((?:[-+_.]|rc|dev|[ab]\d+$).*)?")
_PRERELEASE = re.compile(r"[-_.]?(rc|dev|pre|alpha|beta|[ab]\d)")


def _tag(image: str | None) -> str:
    """On a local cluster an image can be any text, such as a bare version."""
    repository, tag = split_image(image or "")
    return (tag or repository.rpartition("/")[2]).lower()


def tag_date(image: str | None) -> dt.date | None:
    for match in _DATE.finditer(_tag(image)):
        year, _, month, day = (part for part in match.groups() if part is not None)
        try:
            return dt.date(int(year), int(month), int(day))
        except ValueError:
            continue
    return None


def _version(image: str | None) -> tuple[str, Any] | None:
    """The tag's family, such as `nightly-`, and its place in that family."""
    if not (match := _VERSION.fullmatch(_tag(image))):
        return None
    rest = match[3] or ""
    numbers = [int(number) for number in match[2].split(".")]
    return match[1], (numbers, not _PRERELEASE.match(rest), natural_order(rest))


def in_image_order(rows: Iterable[Row]) -> list[list[Row]]:
    """Each image's rows, oldest image first: by the tag's date, else its version, else when first listed."""
    builds = _by_build(list(rows))
    versions = {build: _version(build[0]) for build in builds}
    families = {version[0] if version else None for version in versions.values()}
    by_version = len(families) == 1 and None not in families and not any(tag_date(b[0]) for b in builds)

    def place(build: tuple[str | None, object]) -> Any:
        listed = min(row.listed_at for row in builds[build]).astimezone(dt.UTC)
        if by_version:
            return versions[build], listed
        date = tag_date(build[0])
        # Two builds of one day go by the rest of their tags.
        return date or listed.date(), not date, natural_order(_tag(build[0])) if date else [], listed

    return [sorted(builds[build], key=lambda row: row.listed_at) for build in sorted(builds, key=place)]


def _by_build(rows: list[Row]) -> dict[tuple[str | None, object], list[Row]]:
    """A tag such as `latest` names many builds. Its digest tells them apart, and without one the day does."""
    builds: dict[tuple[str | None, object], list[Row]] = defaultdict(list)
    for row in rows:
        is_fixed = tag_date(row.image) or _version(row.image) or re.search(r"[0-9a-f]{7}", row.image or "")
        builds[row.image, None if is_fixed else row.image_digest or row.date].append(row)
    return builds
