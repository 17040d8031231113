"""What people are told."""

import datetime as dt
from collections.abc import Iterable, Set

from benchwatch.model.fields import Record


class DagRun(Record):
    dag_id: str
    run_id: str


class Event(Record):
    headline: str
    """Lines under one headline make one item."""
    line: str
    keys: list[str]
    """Remembered once it is told."""
    known_by: list[str] | None = None
    """It is no news if one of these is remembered; else its `keys`."""
    follows: list[str] = []
    """It is news only to those who were told one of these."""
    dag_run: DagRun | None = None
    artifacts: str | None = None


class Digest(Record):
    campaign: str
    date: dt.date
    news: list[Event]
    open_regressions: int = 0
    dag_run: DagRun | None = None


def unheard(news: Iterable[Event], told: Set[str]) -> list[Event]:
    fresh: list[Event] = []
    heard = set(told)
    for each in news:
        if told.isdisjoint(each.known_by or each.keys) and not (each.follows and heard.isdisjoint(each.follows)):
            fresh.append(each)
            heard.update(each.keys)
    return fresh
