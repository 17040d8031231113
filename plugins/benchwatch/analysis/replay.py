"""The nightly verdict over a bare history of values, night by night."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from benchwatch.analysis.changepoints import changes_in
from benchwatch.analysis.tracker import Tracker
from benchwatch.model.fields import PositiveNumber, Record

Values = list[Annotated[PositiveNumber, Field(strict=True)] | None]


class Series(Record):
    """One line of the input of `benchwatch detect`. A null is a night without a result."""

    id: Any
    values: Values
    reruns: Values = []
    higher_is_better: bool = True

    @model_validator(mode="after")
    def _reruns_line_up(self) -> Self:
        if self.reruns and len(self.reruns) != len(self.values):
            raise ValueError(f"there are {len(self.values)} values, but {len(self.reruns)} reruns")
        return self


def replay(series: Series, min_change: float, *, reruns: bool) -> dict[str, Any]:
    tracker, sign = Tracker(min_change), 1 if series.higher_is_better else -1
    seconds: Sequence[float | None] = series.reruns if reruns else []
    nights, asked, alarms = [], [], []
    for night, value in enumerate(series.values):
        if value is None:
            continue
        reading = tracker.read([sign * math.log(value)])
        if seconds and reading.wants_a_rerun:
            asked.append(night)
            if second := seconds[night]:
                reading = tracker.read([*reading.runs, sign * math.log(second)])
        known = len(tracker.drops)
        tracker.take(reading)
        nights.append(night)
        if len(tracker.drops) > known:
            alarms.append(night)
    return {
        "id": series.id,
        "changes": [nights[change] for change in changes_in(tracker)],
        "alarms": alarms,
        "reruns": asked,
    }
