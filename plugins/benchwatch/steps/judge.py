"""Brings the verdicts of the recipes that some runs touched up to date, and says what needs attention."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from benchwatch.analysis.history import History, histories_of
from benchwatch.analysis.regressions import Regression, regressions_in
from benchwatch.analysis.verdict import judged, judged_trials
from benchwatch.model.errors import ServiceError
from benchwatch.model.notes import Launched, Released
from benchwatch.model.row import Acceptance, Row
from benchwatch.model.run import Refusal, Run
from benchwatch.results import open_results
from benchwatch.results.store import ResultStore
from benchwatch.steps.indexes import UNWRITTEN, Unwritten
from benchwatch.steps.journal import Journal
from benchwatch.steps.record import rows_despite_outage

_ABOUT_THE_PAST = ("backfill", "bisect")


@dataclass
class Judgement:
    rows: list[Row]
    """Those of the runs that were judged."""
    troubles: list[str] = field(default_factory=list)
    """What went wrong around the runs, such as a failed release."""
    stored: list[Row] = field(default_factory=list)
    """All of their recipes' rows."""
    histories: dict[str, History] = field(default_factory=dict)
    found: list[Regression] = field(default_factory=list)
    """In those histories, past ones too."""

    @property
    def failures(self) -> list[str]:
        failed = (row for row in self.rows if row.has_failed and not row.may_fail)
        return _by_reason((row, row.reason) for row in failed) + self.troubles

    @property
    def regressions(self) -> list[str]:
        """Missed SLOs too."""
        rows = [row for row in self.rows if not row.quarantined and row.campaign not in _ABOUT_THE_PAST]
        reran = {(row.rerun_of, row.point) for row in rows if row.verdict}
        slower = (row for row in rows if row.is_regression and row.key not in reran)
        missed = (row for row in rows if row.run_missed_slo and row.slo_detail)
        return _by_reason((row, f"{row.verdict}: {row.verdict_detail}") for row in slower) + _by_reason(
            (row, f"SLO missed: {row.slo_detail}") for row in missed
        )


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
    whole, runs = Judgement([]), list({run.run_id: run for run in runs}.values())  # An evicted run comes twice.
    for where in dict.fromkeys([*(run.results for run in runs), *(refusal.results for refusal in refusals)]):
        own_runs = [run for run in runs if run.results == where]
        own_refusals = [refusal for refusal in refusals if refusal.results == where]
        with _keeping(own_refusals):
            for artifacts in {*(run.store for run in own_runs), *(refusal.artifacts for refusal in own_refusals)}:
                with suppress(ServiceError):  # They stay kept.
                    write_what_was_kept(artifacts, where)
            part = _judge_in(open_results(where), own_runs, [row for each in own_refusals for row in each.rows])
        whole.rows += part.rows
        whole.stored += part.stored
        whole.histories |= part.histories
        whole.found += part.found
    whole.troubles = leaks_among(runs, whole.rows)
    return whole


@contextmanager
def _keeping(refusals: Sequence[Refusal]) -> Iterator[None]:
    """A run that was launched keeps its own rows, but what was not has no other step."""
    try:
        yield
    except ServiceError:
        for refusal in (refusal for refusal in refusals if refusal.rows):
            with suppress(ServiceError):
                UNWRITTEN.add(
                    refusal.artifacts, refusal.rows[0].run_id, Unwritten(results=refusal.results, rows=refusal.rows)
                )
        raise


def write_what_was_kept(artifacts: str, results: str) -> list[Row]:
    """Rows that could not be written when they were made. A row that is there by now stays if it is newer."""
    kept = {name: each for name, each in UNWRITTEN.all(artifacts).items() if each.results == results}
    rows = [row for each in kept.values() for row in each.rows]
    if not rows:
        return []
    store = open_results(results)
    stored = {row.key: row for row in store.read({row.recipe for row in rows})}
    rows = [row for row in rows if row.key not in stored or stored[row.key].recorded_at < row.recorded_at]
    store.write(rows)
    rejudge(store, list((stored | {row.key: row for row in rows}).values()), [row.run_id for row in rows])
    for name in kept:
        UNWRITTEN.remove(artifacts, name)
    return rows


def _judge_in(store: ResultStore, runs: Sequence[Run], refused: list[Row]) -> Judgement:
    recipes = {run.recipe.name for run in runs} | {row.recipe for row in refused}
    stored = store.read(recipes, trials=any(run.request.trial for run in runs))
    recorded, results = {row.run_id for row in stored}, {row.run_id for row in stored if row.status == "ok"}
    missing = [row for run in runs if run.run_id not in recorded for row in rows_despite_outage(run)]
    # A plan that is made again may leave out a run that it had launched.
    missing += [row for row in refused if row.run_id not in results]
    store.write(missing)
    run_ids = [*(run.run_id for run in runs), *(row.run_id for row in refused)]
    return rejudge(store, list({row.key: row for row in (*stored, *missing)}.values()), run_ids)


def rejudge(store: ResultStore, rows: Sequence[Row], run_ids: Sequence[str]) -> Judgement:
    """`rows` are all that some recipes have."""
    judgement = assess(rows, store.acceptances({row.recipe for row in rows}), run_ids)
    store.write_verdicts([new for old, new in zip(rows, judgement.stored, strict=True) if new != old])
    return judgement


def assess(rows: Sequence[Row], acceptances: Sequence[Acceptance], run_ids: Collection[str]) -> Judgement:
    """Stores nothing. An earlier trial keeps the verdict that it was given when it ran."""
    place = {run_id: index for index, run_id in enumerate(run_ids)}
    histories, fresh, found = histories_of(rows, acceptances), [], []
    for history in histories.values():
        found += (regressions := regressions_in(history))
        fresh += judged(history, regressions)
    trials = [row for row in rows if row.trial and row.run_id in place]
    for subject in {row.subject for row in trials}:
        fresh += judged_trials((row for row in trials if row.subject == subject), histories.get(subject, History([])))
    stored = list({row.key: row for row in (*rows, *fresh)}.values())
    own = sorted((row for row in stored if row.run_id in place), key=lambda r: (place[r.run_id], r.point_order))
    return Judgement(own, [], stored, histories, found)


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
