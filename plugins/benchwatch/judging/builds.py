"""The order of a series' images. When a run happened to end never matters."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from benchwatch.model.images import digest_in, without_digest
from benchwatch.model.names import natural_order
from benchwatch.model.row import Row
from benchwatch.model.tags import names_one_build, tag_date, tag_of, version_places


def are_versions(builds: Sequence[list[Row]]) -> bool:
    """Return whether the builds can be ordered by the versions in their tags."""
    has_times = any(row.built_at for own in builds for row in own)
    return not has_times and bool(version_places(own[0].image for own in builds))


def in_image_order(rows: Iterable[Row], *, by_version: bool = True) -> list[list[Row]]:
    """Return each build's rows, oldest build first: by build time or the tag's date, else version, else as listed."""
    builds = [sorted(own, key=lambda row: (row.listed_at, bool(row.rerun_of))) for own in _by_build(list(rows))]
    versions = version_places(own[0].image for own in builds) if by_version and are_versions(builds) else None

    def place(own: list[Row]) -> Any:
        image, built = own[0].image, next((row.built_at for row in own if row.built_at), None)
        moment = (built or own[0].listed_at).astimezone(dt.UTC)
        if versions:
            return versions[image], moment
        date = None if built else tag_date(image)
        # Two builds of one day go by the rest of their tags.
        return date or moment.date(), not date, natural_order(tag_of(image)) if date else [], moment

    return sorted(builds, key=place)


def build_names(row: Row) -> list[str]:
    """Return the names by which `in_image_order` can put the row into one build with another run's."""
    if not names_one_build(row.image):
        return [row.image_digest or f"{row.image} {row.date}"]
    tagged = without_digest(row.image or "")
    return [*filter(None, [digest_in(row.image)]), *[tagged] * names_one_build(tagged)]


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
