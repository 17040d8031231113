"""What an image's tag says about its place among others: a date, or a version. A hash says nothing."""

import datetime as dt
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from benchwatch.model.images import digest_in, split_image

_IMAGES_KEPT = 8192  # Many recipes measure the same ones.
_END = r"(?![0-9a-z])"
_YEAR_FIRST = re.compile(
    r"(?:(?<![0-9a-f])|(?<=build)|(?<=date))(?P<year>20\d\d)(?P<gap>[-_.]?)(?P<month>\d\d)(?P=gap)(?P<day>\d\d)"
    rf"(?:[-_.t]?(?P<time>(?:[01]\d|2[0-3])(?:[-_.]?[0-5]\d){{1,2}})z?{_END}|[-_.](?P<count>\d{{1,3}}){_END}|\d\d)?"
    r"(?![0-9a-f])"
)
_YEAR_LAST = re.compile(r"(?<![0-9a-f])(\d\d?)([-_.])(\d\d?)\2(20\d\d)(?![0-9a-f])")
_HASH = re.compile(rf"(?<![0-9a-z])(?:g|git|sha|commit)?[0-9a-f]{{6,}}{_END}")
_PLATFORM = re.compile(
    r"(?<![a-z])(?:cuda|cudnn|cu|rocm|nccl|python|py|cp|ubuntu|debian|alpine|ubi|gcc|sm|gfx|x86|arm|amd|aarch)"
    r"[-_]?\d+(?:\.\d+)*(?:_64)?"
)
_DOTTED = r"\d{1,5}(?:\.\d{1,5})+(?!\d)"
_VERSIONS = (
    re.compile(rf"(.*?)(?<![0-9a-z])v({_DOTTED})(.*)"),
    re.compile(rf"(.*?)(?<!\d)({_DOTTED})(.*)"),
    re.compile(r"(.*?)(?<![0-9a-z])v(\d{1,3})([-_.+].*|rc\d+|)"),
    re.compile(r"(build)[-_.]?(\d{1,5})([-_.+].*|)"),
    re.compile(r"()(\d{1,3})()"),
)
_SUFFIX = re.compile(
    rf"(?:(?:[-_.]?(alpha|beta|pre|rc)[-.]?|([ab]))(\d{{0,4}}){_END})?"
    rf"(?:(?:[-_.]?post|-r?)(\d{{1,3}}){_END})?(?:[-_.]?(dev)(\d{{0,5}}){_END})?"
)
_STAGES = {"dev": 0, "a": 1, "alpha": 1, "b": 2, "beta": 2, "pre": 3, "rc": 3, None: 4}
_MONTH, _DAY = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
# These may be dates without a century or a year, which start again at New Year. 25.04 and 25.04.01 are releases.
_LIKE_A_DATE = re.compile(rf"{_MONTH}\.?{_DAY}|(?:{_MONTH}\.{_DAY}|{_DAY}\.{_MONTH})\.[2-9]\d")
_MOVING = re.compile(r"latest|nightly|daily|stable|main|master|edge|head|snapshot")


class Mark(NamedTuple):
    """A build's place on a scale, such as the calendar. It is earlier than a mark whose `low` is above its `high`."""

    scale: str
    low: tuple[int, ...]
    high: tuple[int, ...]


def tag_of(image: str | None) -> str:
    """On a local cluster an image can be any text, such as a bare version."""
    repository, tag = split_image(image or "")
    return (tag or repository.rpartition("/")[2]).lower()


def _day(year: str, month: str, day: str) -> dt.date | None:
    with suppress(ValueError):
        return dt.date(int(year), int(month), int(day))
    return None


def _year_first(tag: str) -> tuple[dt.date, re.Match[str]] | None:
    found = ((_day(*match.group("year", "month", "day")), match) for match in _YEAR_FIRST.finditer(tag))
    return next(((day, match) for day, match in found if day), None)


@lru_cache(maxsize=_IMAGES_KEPT)
def tag_date(image: str | None) -> dt.date | None:
    """Return the tag's date if its year comes first. Of the other forms, only some days can be read for certain."""
    found = _year_first(tag_of(image))
    return found[0] if found else None


def _date_mark(tag: str) -> Mark | None:
    """A tag such as 01-02-2026 spans both of its readings, and one without a time of day spans its day."""
    days: list[dt.date] = []
    if found := _year_first(tag):
        days, match = [found[0]], found[1]
        if within := match["count"] or (match["time"] and re.sub(r"\D", "", match["time"]).ljust(6, "0")):
            return Mark("date", place := (days[0].toordinal(), int(within)), place)
    elif last := _YEAR_LAST.search(tag):
        one, _, other, year = last.groups()
        days = list(filter(None, [_day(year, one, other), _day(year, other, one)]))
    return Mark("date", (min(days).toordinal(), 0), (max(days).toordinal(), 10**6)) if days else None


def _version_mark(tag: str) -> Mark | None:
    """Versions are compared within a family, which is the text before them. CUDA's or Python's is not the image's."""
    text = re.split(r"[^\w.+-]", tag)[0]
    text = _YEAR_FIRST.sub(lambda match: match[0] if match["gap"] == "." else "", _YEAR_LAST.sub("", text))
    text = _PLATFORM.sub("#", _HASH.sub("#", text))
    if not (match := next(filter(None, (pattern.fullmatch(text) for pattern in _VERSIONS)), None)):
        return None
    family, number, rest = match.groups()
    may_be_a_day = _LIKE_A_DATE.fullmatch(number) or (_MOVING.search(family) and re.fullmatch(r"\d\d\.\d\d", number))
    if may_be_a_day and not text.startswith("v", len(family)):
        return None
    suffix = _SUFFIX.match(rest)
    word, letter, candidate, post, dev, commits = suffix.groups() if suffix else [None] * 6
    stage = _STAGES[word or letter or (None if post else dev)]
    numbers = [*map(int, number.split(".")), 0, 0, 0, 0, 0][:6]
    place = (*numbers, stage, int(candidate or 0), int(post or 0), int(not dev), int(commits or 0))
    return Mark(f"version/{family}", place, place)


@lru_cache(maxsize=_IMAGES_KEPT)
def tag_marks(image: str | None) -> tuple[Mark, ...]:
    """Return the marks of the tag's date and version, as far as it has them."""
    tag = tag_of(image)
    return tuple(filter(None, [_date_mark(tag), _version_mark(tag)]))


@lru_cache(maxsize=_IMAGES_KEPT)
def names_one_build(image: str | None) -> bool:
    """Guess whether an earlier result of this name is of the image that it names today, as `nightly-cu124`'s is not."""
    tag = tag_of(image)
    if digest_in(image) or _date_mark(tag) or _HASH.search(tag):
        return True
    text = _PLATFORM.sub("#", re.split(r"[^\w.+-]", tag)[0])
    if _MOVING.search(text):
        return "latest" not in text and bool(re.search(rf"(?<![0-9a-z.])\d{{3,}}{_END}|\d\d[-_]\d\d|dev\d", text))
    return bool(re.search(rf"(?<![0-9a-z])(?:v|r|b|rc|build)?\d|{_DOTTED}", text))
