"""Pieces of SQL about the metric columns of `results` and `trials`, which SQLite and BigQuery both understand."""

from benchwatch.model.metrics import BUILT_IN
from benchwatch.results.schema import METRIC_COLUMNS

NAMES = ", ".join(f"'{name}'" for name in METRIC_COLUMNS)
COUNT = " + ".join(f"CAST({name} IS NOT NULL AS INT64)" for name in METRIC_COLUMNS)
"""The number of metrics that a row has measured."""

SPECS = " UNION ALL ".join(
    f"SELECT {number} AS number, '{name}' AS metric, NULLIF('{BUILT_IN[name].unit}', '') AS unit, "
    f"NULLIF('{BUILT_IN[name].better or ''}', '') AS better"
    for number, name in enumerate(METRIC_COLUMNS)
)
"""A table with one line for each metric column. A cross join with it turns a row's columns into lines."""

VALUE = f"CASE number {' '.join(f'WHEN {number} THEN {name}' for number, name in enumerate(METRIC_COLUMNS))} END"
"""In that cross join, the value of the line's metric."""
