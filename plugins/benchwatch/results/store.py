"""What every result store does."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence

from benchwatch.model.row import VERDICT_COLUMNS, Acceptance, Row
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
        """An empty store gives no rows, and is not created by being read."""
        if recipes is not None and not recipes:
            return []
        tables = (PUBLISHED, TRIALS) if trials else (PUBLISHED,)
        return [row for table in tables for row in self._select(table, recipes)]

    def accept(self, acceptance: Acceptance) -> None:
        self._upsert(ACCEPTANCES, [acceptance])

    def acceptances(self, recipes: Collection[str]) -> list[Acceptance]:
        return self._select(ACCEPTANCES, recipes) if recipes else []

    @abstractmethod
    def check(self) -> None:
        """Creates the table of published rows, or raises why it cannot be used."""

    @abstractmethod
    def _upsert(self, table: Table[Stored], rows: Sequence[Stored]) -> None: ...

    @abstractmethod
    def _update(self, table: Table[Stored], rows: Sequence[Stored], columns: Sequence[str]) -> None: ...

    @abstractmethod
    def _select(self, table: Table[Stored], recipes: Collection[str] | None) -> list[Stored]: ...


def _by_table(rows: Sequence[Row]) -> Iterator[tuple[Table[Row], list[Row]]]:
    for table in (PUBLISHED, TRIALS):
        if own := {row.key: row for row in rows if row.trial == (table == TRIALS)}:
            yield table, list(own.values())
