"""The tables of both stores. Columns are derived from the models, with each metric as a column of its own."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, Union, get_args, get_origin

from benchwatch.model.fields import Record
from benchwatch.model.metrics import BUILT_IN
from benchwatch.model.row import Acceptance, Row

Stored = TypeVar("Stored", Row, Acceptance)
LIST = "ARRAY<STRING>"
_TYPES: dict[Any, str] = {
    str: "STRING",
    int: "INT64",
    float: "FLOAT64",
    bool: "BOOL",
    dt.date: "DATE",
    dt.datetime: "TIMESTAMP",
    list[str]: LIST,
}


def _type_of(annotation: Any) -> str:
    if get_origin(annotation) in (Union, UnionType):
        return _type_of(next(option for option in get_args(annotation) if option is not NoneType))
    return "STRING" if get_origin(annotation) is Literal else _TYPES[annotation]


@dataclass(frozen=True)
class Table(Generic[Stored]):
    """Every table has `date` and `recipe`, and `recorded_at` to tell the newer of two rows of one key."""

    name: str
    model: type[Stored]
    columns: dict[str, str]
    """Name and BigQuery type."""
    key: tuple[str, ...]
    clustering: tuple[str, ...]

    @cached_property
    def lists(self) -> list[str]:
        return [name for name, kind in self.columns.items() if kind == LIST]

    def record_of(self, present: Mapping[str, Any]) -> Stored:
        """A column that is null, that an older table lacks, or that was not read, is not `present`."""
        return self.model.model_validate(
            {**present, "metrics": {name: present[name] for name in BUILT_IN if name in present}}
        )


def to_columns(record: Record) -> dict[str, Any]:
    values = record.model_dump(mode="json")
    values.pop("metric_specs", None)
    return {**values.pop("metrics", {}), **values}


_FIELDS = {
    name: _type_of(field.annotation) for name, field in Row.model_fields.items() if "metric" not in name.split("_")[0]
}
_FIELDS |= dict.fromkeys(BUILT_IN, "FLOAT64")
_LEADING = ("run_id", "point", "date", "recipe", "image", "status", "reason", "verdict", *BUILT_IN)
COLUMNS = {name: _FIELDS[name] for name in (*_LEADING, *_FIELDS)}

PUBLISHED = Table("results", Row, COLUMNS, ("run_id", "point"), ("recipe", "point", "fingerprint"))
TRIALS = replace(PUBLISHED, name="trials")
ACCEPTANCES = Table(
    "acceptances",
    Acceptance,
    {name: _type_of(field.annotation) for name, field in Acceptance.model_fields.items()},
    ("run_id", "carry_over"),
    ("recipe",),
)
