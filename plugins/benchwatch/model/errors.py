"""Errors that are meant for people: each says what happened, where, and what to do next."""

from collections.abc import Iterable
from difflib import get_close_matches


class BenchwatchError(Exception):
    """An expected error, which is shown as one message without a traceback."""


class InputError(BenchwatchError):
    """A file or an argument that the user gave is wrong."""


class RunError(BenchwatchError):
    """The run has failed, and repeating the step would not change that."""


class ServiceError(BenchwatchError):
    """A cluster, store or program did not do what was asked. Repeating the step may help."""


def describe_error(error: BaseException) -> str:
    """Return a message for any exception. One that is not benchwatch's own starts with its type."""
    if isinstance(error, BenchwatchError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return a sentence to follow "unknown ...", which offers the nearest known name or lists the known names."""
    names = sorted(known)
    if nearest := get_close_matches(wrong.lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    shown = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"Known: {shown}." if names else "There are none."
