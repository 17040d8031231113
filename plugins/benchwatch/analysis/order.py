"""The order of a series' images. When a run happened to end never matters."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from benchwatch.model.images import digest_in, split_image, without_digest
from benchwatch.model.names import natural_order
from benchwatch.model.row import Row

_IMAGES_KEPT = 8192  # Many recipes measure the same ones.
_DATE = re.compile(r"(?<![0-9a-f])(20\d\d)([-_.]?)(\d\d)\2(\d\d)(?![a-f])|(?<=dev)(20\d\d)()(\d\d)(\d\d)")
_VERSION = re.compile(r"([a-z_-]*?)v?(\d{1,9}(?:\.\d{1,9})*)((?:[-+_.]|rc|dev|[ab]\d+$).*)?")
_PRERELEASE = re.compile(r"[-_.]?(rc|dev|pre|alpha|beta|[ab]\d)")


def _tag(image: str | None) -> str:
    """On a local cluster an image can be any text, such as a bare version."""
    repository, tag = split_image(image or "")
    return (tag or repository.rpartition("/")[2]).lower()


@lru_cache(maxsize=_IMAGES_KEPT)
def tag_date(image: str | None) -> dt.date | None:
    for match in _DATE.finditer(_tag(image)):
        year, _, month, day = (part for part in match.groups() if part is not None)
        try:
            return dt.date(int(year), int(month), int(day))
        except ValueError:
            continue
    return None


@lru_cache(maxsize=_IMAGES_KEPT)
def _version(image: str | None) -> tuple[str, Any] | None:
    """The tag's family, such as `nightly-`, and its place in that family."""
    if not (match := _VERSION.fullmatch(_tag(image))):
        return None
    rest = match[3] or ""
    numbers = [int(number) for number in match[2].split(".")]
    return match[1], (numbers, not _PRERELEASE.match(rest), natural_order(rest))


def version_places(images: Iterable[str | None]) -> dict[str | None, Any] | None:
    """A sort key for each image, if their tags are versions of one family."""
    versions = {image: _version(image) for image in images}
    families = {version and version[0] for version in versions.values()}
    return versions if len(families) == 1 and None not in families and not any(map(tag_date, versions)) else None


def in_image_order(rows: Iterable[Row]) -> list[list[Row]]:
    """Each image's rows, oldest image first: by build time or the tag's date, else version, else when first listed."""
    builds = [sorted(own, key=lambda row: (row.listed_at, bool(row.rerun_of))) for own in _by_build(list(rows))]
    has_times = any(row.built_at for own in builds for row in own)
    versions = None if has_times else version_places(own[0].image for own in builds)

    def place(own: list[Row]) -> Any:
        image, built = own[0].image, next((row.built_at for row in own if row.built_at), None)
        moment = (built or own[0].listed_at).astimezone(dt.UTC)
        if versions:
            return versions[image], moment
        date = None if built else tag_date(image)
        # Two builds of one day go by the rest of their tags.
        return date or moment.date(), not date, natural_order(_tag(image)) if date else [], moment

    return sorted(builds, key=place)


def names_one_build(image: str | None) -> bool:
    """A tag such as `latest` names many."""
    return bool(tag_date(image) or _version(image) or re.search(r"[0-9a-f]{7}", image or ""))


def _by_build(rows: list[Row]) -> Iterable[list[Row]]:
    """The builds of a moving tag are told apart by their digests, and without one by the day."""
    pinned = {without_digest(row.image): digest for row in rows if row.image and (digest := digest_in(row.image))}
    is_fixed = {image: names_one_build(image) for image in {row.image for row in rows}}
    by_run: dict[str, object] = {}
    builds: dict[object, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: bool(row.rerun_of)):
        if is_fixed[row.image]:
            build: object = digest_in(row.image) or pinned.get(row.image or "") or row.image
        else:
            build = row.image_digest or (row.image, row.date)
        # A rerun that reported no digest is still of its run's image.
        build = by_run.get(row.rerun_of or "", build) if row.image_digest is None else build
        builds[by_run.setdefault(row.run_id, build)].append(row)
    return builds.values()
