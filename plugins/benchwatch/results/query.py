"""Which rows, and which of their columns. A store reads no more than that."""

import datetime as dt
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Literal

from benchwatch.model.fields import ANY_CASE, Day, Section
from benchwatch.model.row import Row, RowStatus, Verdict
from benchwatch.results.schema import COLUMNS, Stored, Table

_ALWAYS = {"run_id", "point", "date", "recipe", "listed_at", "status", "recorded_at", "trial"}
LIGHT = COLUMNS.keys() - {"recipe_json", "replica_timeline"}


@dataclass(frozen=True)
class Query:
    """None leaves that open. The dates are BigQuery's partitions. A column that is not read has its default."""

    recipes: Collection[str] | None = None
    run_ids: Collection[str] | None = None
    since: dt.date | None = None
    until: dt.date | None = None
    columns: Collection[str] | None = None
    trials: bool = True

    @property
    def among(self) -> dict[str, list[str]]:
        return {
            name: list(own) for name, own in (("recipe", self.recipes), ("run_id", self.run_ids)) if own is not None
        }

    def columns_of(self, table: Table[Stored], existing: Collection[str]) -> list[str]:
        wanted = _ALWAYS.union(table.columns if self.columns is None else self.columns)
        return [name for name in table.columns if name in wanted and name in existing]


class Filters(Section):
    """As a person gives them."""

    kind: Annotated[Literal["training", "serving"], ANY_CASE] | None = None
    status: Annotated[Literal[RowStatus, Verdict], ANY_CASE] | None = None
    since: Day | None = None
    until: Day | None = None

    def admit(self, row: Row) -> bool:
        return self.kind in (None, row.kind) and self.status in (None, row.status, row.verdict)
