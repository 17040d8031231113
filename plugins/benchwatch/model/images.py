"""Images: their names, and where a recipe finds them."""

import datetime as dt
import re
from typing import Annotated

from pydantic import AfterValidator, Field

from benchwatch.model.fields import Duration, Label, OneOrMany, Record, Section, Text


def split_image(image: str) -> tuple[str, str | None]:
    """Repository and tag. A registry's port is not a tag, and a digest is left out."""
    named = without_digest(image)
    repository, colon, tag = named.rpartition(":")
    return (repository, tag) if colon and "/" not in tag else (named, None)


def without_digest(image: str) -> str:
    return image.partition("@")[0]


def digest_in(image: str | None) -> str | None:
    found = re.search(r"@(sha\d+:[0-9a-f]+)$", image or "")
    return found and found[1]


def short_image(image: str | None) -> str:
    return re.sub(r"(@sha\d+:[0-9a-f]{12})[0-9a-f]+$", r"\1", image or "")


def is_same_image(one: str | None, other: str | None) -> bool:
    """By digest if both have one, which may be cut short; else by name."""
    first, second = digest_in(one), digest_in(other)
    if first and second:
        return first.startswith(second) or second.startswith(first)
    return without_digest(one or "") == without_digest(other or "")


def _repository(text: str) -> str:
    if not re.fullmatch(r"([\w.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*", text, re.ASCII):
        raise ValueError(
            f"'{text}' is not a repository like registry.example.com/team/maxtext, without a tag or https://"
        )
    return text


class ImageSource(Section):
    repository: Annotated[Text, AfterValidator(str.strip), AfterValidator(_repository)]
    """Like `registry.example.com/maxtext`."""
    tags: Annotated[OneOrMany[Label], Field(min_length=1)] = ["*"]
    """Globs. The newest build that matches is launched, by digest."""
    wait: Duration | None = None
    """For a new build."""

    def __str__(self) -> str:
        return f"{self.repository}:{','.join(self.tags)}"


class Build(Record):
    image: str
    built_at: dt.datetime | None = None
    date: dt.date | None = None
    """The `ds` that gives this image."""
    other_tags: list[str] = []
