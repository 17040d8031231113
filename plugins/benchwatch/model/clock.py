"""The present time and the times that other programs report, both in UTC, and the length of grace periods."""

import datetime as dt
import os


def now() -> dt.datetime:
    return dt.datetime.now(dt.UTC)


def moment(epoch_s: float | None) -> dt.datetime | None:
    """Return the time that a Unix timestamp names, or None if there is no timestamp."""
    return None if epoch_s is None else dt.datetime.fromtimestamp(epoch_s, dt.UTC)


def scaled(seconds: float) -> float:
    """Return how long a grace period lasts. Tests shorten it with BENCHWATCH_TIME_SCALE, which subprocesses inherit."""
    return seconds * float(os.environ.get("BENCHWATCH_TIME_SCALE") or 1)
