"""Brings the verdicts of the series that some runs touched up to date, and says what needs attention."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from benchwatch.analysis.verdict import judged
from benchwatch.model.errors import ServiceError
from benchwatch.model.names import natural_order
from benchwatch.model.notes import Launched, Released
from benchwatch.model.row import Row
from benchwatch.model.run import Refusal, Run
from benchwatch.results import open_results
from benchwatch.results.store import ResultStore
from benchwatch.steps.journal import Journal
from benchwatch.steps.record import rows_despite_outage
from benchwatch.steps.rows import refused_row


@dataclass(frozen=True)
class Judgement:
    rows: list[Row]
    troubles: list[str]
    """What went wrong around the runs, such as a failed release."""

    @property
    def failures(self) -> list[str]:
        return _by_reason((row, row.reason) for row in self.rows if row.status != "ok") + self.troubles

    @property
    def regressions(self) -> list[str]:
        """Missed SLOs too."""
        slower = ((row, f"{row.verdict}: {row.verdict_detail}") for row in self.rows if row.is_regression)
        missed = ((row, f"SLO missed: {row.slo_detail}") for row in self.rows if row.run_missed_slo and row.slo_detail)
        return _by_reason(slower) + _by_reason(missed)


def _by_reason(findings: Iterable[tuple[Row, str | None]]) -> list[str]:
    """What is the same for several points of a run is said once."""
    grouped = defaultdict(list)
    for row, reason in findings:
        grouped[row.run_id, reason].append(row)
    return [
        f"{rows[0].title}{f' and {len(rows) - 1} more' if rows[1:] else ''}: {reason}"
        for (_, reason), rows in grouped.items()
    ]


def judge(runs: Sequence[Run], refusals: Sequence[Refusal] = ()) -> Judgement:
    """Also writes the row of each planned run that has none."""
    by_store: dict[str, tuple[list[Run], list[Row]]] = defaultdict(lambda: ([], []))
    for run in runs:
        by_store[run.results][0].append(run)
    for refusal in refusals:
        by_store[refusal.results][1].append(refused_row(refusal))
    rows = [row for where, (own, refused) in by_store.items() for row in _judge_in(open_results(where), own, refused)]
    return Judgement(rows, leaks_among(runs, rows))


def _judge_in(store: ResultStore, runs: Sequence[Run], refused: list[Row]) -> list[Row]:
    stored = store.read({run.recipe.name for run in runs}, trials=any(run.request.trial for run in runs))
    recorded = {row.run_id for row in stored}
    missing = [row for run in runs if run.run_id not in recorded for row in rows_despite_outage(run)]
    store.write(missing + refused)
    place = {run.run_id: index for index, run in enumerate(runs)}
    fresh, changed = rejudge(stored + missing, place)
    store.write_verdicts(changed)
    return sorted(fresh, key=lambda row: (place[row.run_id], natural_order(row.point))) + refused


def rejudge(rows: Sequence[Row], run_ids: Collection[str]) -> tuple[list[Row], list[Row]]:
    """Those runs' rows with their verdicts, and every row whose verdict this changes."""
    touched = {row.series for row in rows if row.run_id in run_ids}
    # An earlier trial keeps the verdict that it was given when it ran.
    before = {row.key: row for row in rows if row.series in touched and (not row.trial or row.run_id in run_ids)}
    after = judged(before.values())
    return [row for row in after if row.run_id in run_ids], [row for row in after if row != before[row.key]]


def leaks_among(runs: Sequence[Run], rows: Sequence[Row]) -> list[str]:
    safe = {row.run_id for row in rows if row.released}
    leaks = []
    for run in (run for run in runs if run.run_id not in safe):
        journal = Journal(run)
        try:
            if journal.read(Released) or not journal.read(Launched):
                continue
            why = journal.failures().get("release", "its release task did not finish")
        except ServiceError as error:
            why = str(error)
        leaks.append(f"{run.recipe.name}: {run.name} may still hold GPUs on '{run.recipe.cluster}': {why}")
    return leaks
