"""Errors that are meant for people: each says what happened, where, and what to do next."""

from collections.abc import Iterable
from difflib import get_close_matches


class BenchwatchError(Exception):
    """Shown as one message, without a traceback."""


class InputError(BenchwatchError):
    """A file or argument is wrong."""


class RunError(BenchwatchError):
    """The run has failed, and repeating the step would not change that."""


class ServiceError(BenchwatchError):
    """A cluster, store or program did not do what was asked; repeating the step may help."""


def explain(error: BaseException) -> str:
    if isinstance(error, BenchwatchError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown ...": the nearest known name, or else all of them."""
    names = sorted(known)
    if nearest := get_close_matches(wrong.lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    shown = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"Known: {shown}." if names else "There are none."
