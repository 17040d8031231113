"""The present time, and times that other programs report, in UTC."""

import datetime as dt


def now() -> dt.datetime:
    return dt.datetime.now(dt.UTC)


def moment(epoch_s: float | None) -> dt.datetime | None:
    return None if epoch_s is None else dt.datetime.fromtimestamp(epoch_s, dt.UTC)
