"""Lists the images that a recipe's `image: {repository, tags}` stands for."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from benchwatch.artifacts import open_store
from benchwatch.artifacts.store import in_parallel
from benchwatch.model.errors import InputError, ServiceError
from benchwatch.model.fields import Record
from benchwatch.model.images import Build, ImageSource, digest_in, split_image, without_digest
from benchwatch.model.names import digest, natural_order
from benchwatch.model.site import Site
from benchwatch.model.tags import tag_date, version_places

if TYPE_CHECKING:
    from benchwatch.registry.client import Repository

# cosign keeps signatures and attestations under tags like these.
_NOT_IMAGES = "sha256-*"


class _BuildTimes(Record):
    by_digest: dict[str, dt.datetime | None] = {}


class Builds:
    """Asks a registry once for each source, however many recipes share it."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._cache = open_store(site.artifacts).below("_registry")
        self._listed: dict[str, list[Build] | ServiceError] = {}

    def of(self, source: ImageSource) -> list[Build]:
        """Return the source's builds, oldest first, with one for each digest."""
        if str(source) not in self._listed:
            try:
                self._listed[str(source)] = self._list(source)
            except ServiceError as error:
                self._listed[str(source)] = error
        if isinstance(listed := self._listed[str(source)], ServiceError):
            raise listed
        return listed

    def pinned(self, image: str) -> Build:
        name, tag = split_image(image)
        repository = self._repository(name)
        if not (found := repository.digest(digest_in(image) or tag or "latest")):
            raise InputError(f"the registry has no image {image}")
        return Build(image=f"{without_digest(image)}@{found}", built_at=repository.built_at(found))

    def _list(self, source: ImageSource) -> list[Build]:
        repository = self._repository(source.repository)
        tags = [
            tag
            for tag in repository.tags()
            if any(fnmatchcase(tag, pattern) for pattern in source.tags) and not fnmatchcase(tag, _NOT_IMAGES)
        ]
        by_digest = defaultdict(list)
        for tag, found in zip(tags, in_parallel(repository.digest, tags), strict=True):
            if found:
                by_digest[found].append(tag)
        times, builds = self._build_times(repository, by_digest), []
        for found, own in by_digest.items():
            # `nightly-3f2a1c9` says more than `nightly`.
            tag, *others = sorted(own, key=lambda tag: (-len(tag), tag))
            builds.append(Build(image=f"{source.repository}:{tag}@{found}", built_at=times[found], other_tags=others))
        return _oldest_first(builds, source)

    def _repository(self, name: str) -> "Repository":
        from benchwatch.registry.client import Repository

        return Repository(name, self._site.insecure_registries)

    def _build_times(self, repository: "Repository", digests: Collection[str]) -> dict[str, dt.datetime | None]:
        """Return build times by digest. They never change and asking counts as a pull, so they are cached."""
        path, known = f"{digest(repository.name)}.json", {}
        with suppress(ServiceError):
            known = _BuildTimes.model_validate_json(self._cache.read(path) or "{}").by_digest
        if missing := [each for each in digests if each not in known]:
            known |= zip(missing, in_parallel(repository.built_at, missing), strict=True)
            with suppress(ServiceError):
                self._cache.write(path, _BuildTimes(by_digest=known).model_dump_json().encode())
        return known


def time_of(build: Build) -> dt.datetime | None:
    date = tag_date(build.image)
    return build.built_at or (dt.datetime.combine(date, dt.time(), dt.UTC) if date else None)


def _oldest_first(builds: list[Build], source: ImageSource) -> list[Build]:
    places: dict[Any, Any] | None = {build.image: time_of(build) for build in builds}
    if not all(map(time_of, builds)):
        places = version_places(build.image for build in builds)
    if places is None and len(builds) > 1:
        unknown = next(build.image for build in builds if not time_of(build))
        raise InputError(
            f"the images of {source} cannot be put in order: {without_digest(unknown)} has no build time, and no "
            "date or version in its tag. Narrow `tags`, or set the label org.opencontainers.image.created."
        )
    return sorted(builds, key=lambda build: (places and places[build.image], natural_order(build.image)))
