"""What every result store does."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from benchwatch.model.row import VERDICT_COLUMNS, Acceptance, Row
from benchwatch.results.query import Query
from benchwatch.results.schema import ACCEPTANCES, PUBLISHED, TRIALS, Stored, Table


class ResultStore(ABC):
    def write(self, rows: Sequence[Row]) -> None:
        """Replaces any row of the same run and point."""
        for table, own in _by_table(rows):
            self._upsert(table, own)

    def write_verdicts(self, rows: Sequence[Row]) -> None:
        """Touches no other column, so it cannot undo a result that was rewritten meanwhile."""
        for table, own in _by_table(rows):
            self._update(table, own, VERDICT_COLUMNS)

    def read(self, recipes: Collection[str] | None = None, *, trials: bool = True) -> list[Row]:
        return self.select(Query(recipes, trials=trials))

    def select(self, query: Query) -> list[Row]:
        """An empty store gives no rows, and is not created by being read."""
        tables = (PUBLISHED, TRIALS) if query.trials else (PUBLISHED,)
        return [row for table in tables for row in self._select(table, query)] if all(query.among.values()) else []

    def by_recipe(self, query: Query) -> Iterator[tuple[str, list[Row]]]:
        """Published rows, from one query. Write nothing before it has ended."""
        rows = self._select(PUBLISHED, query) if all(query.among.values()) else ()
        return ((recipe, list(own)) for recipe, own in groupby(rows, key=lambda row: row.recipe))

    def newest_date(self, recipe: str | None = None) -> dt.date | None:
        """It looks at every partition, so it is for when the last days have no rows."""
        query = Query(None if recipe is None else [recipe])
        return max(filter(None, (self._newest_date(table, query) for table in (PUBLISHED, TRIALS))), default=None)

    def accept(self, acceptance: Acceptance) -> None:
        self._upsert(ACCEPTANCES, [acceptance])

    def acceptances(self, recipes: Collection[str], since: dt.date | None = None) -> list[Acceptance]:
        return list(self._select(ACCEPTANCES, Query(recipes, since=since))) if recipes else []

    def expiry(self) -> str | None:
        """How the store itself is set to delete published rows."""
        return None

    @abstractmethod
    def check(self) -> None:
        """Creates the table of published rows, or raises why it cannot be used."""

    @abstractmethod
    def _upsert(self, table: Table[Stored], rows: Sequence[Stored]) -> None: ...

    @abstractmethod
    def _update(self, table: Table[Stored], rows: Sequence[Stored], columns: Sequence[str]) -> None: ...

    @abstractmethod
    def _select(self, table: Table[Stored], query: Query) -> Iterator[Stored]:
        """Each recipe's together."""

    @abstractmethod
    def _newest_date(self, table: Table[Row], query: Query) -> dt.date | None: ...


def _by_table(rows: Sequence[Row]) -> Iterator[tuple[Table[Row], list[Row]]]:
    for table in (PUBLISHED, TRIALS):
        if own := {row.key: row for row in rows if row.trial == (table == TRIALS)}:
            yield table, list(own.values())
