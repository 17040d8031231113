"""The columns of both stores, derived from `Row`, with each metric as a column of its own."""

import datetime as dt
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from benchwatch.model.measurement import Metrics
from benchwatch.model.row import Row

KEY_COLUMNS = ("run_id", "point")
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


_FIELDS = {**Row.model_fields, **Metrics.model_fields}
_LEADING = (*KEY_COLUMNS, "date", "recipe", "image", "status", "reason", "verdict", *Metrics.model_fields)
COLUMNS = {name: _type_of(_FIELDS[name].annotation) for name in (*_LEADING, *_FIELDS) if name != "metrics"}
"""Name and BigQuery type."""


def to_columns(row: Row) -> dict[str, Any]:
    values = row.model_dump(mode="json")
    return {**values.pop("metrics"), **values}


def from_columns(columns: Mapping[str, Any]) -> Row:
    """A column that an older table lacks, or that was added after the row, takes its default."""
    present = {name: value for name, value in columns.items() if value is not None}
    return Row.model_validate({**present, "metrics": present})
