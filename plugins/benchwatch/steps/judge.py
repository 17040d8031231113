"""Brings the verdicts of the recipes that some runs touched up to date, and says what needs attention."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from benchwatch.judging.assess import assessments, stored_rows_of
from benchwatch.judging.events import is_watched, most_urgent_first, news_of, news_of_nodes
from benchwatch.judging.slow_nodes import recent_runs
from benchwatch.model.errors import ServiceError
from benchwatch.model.events import Event
from benchwatch.model.row import Row
from benchwatch.model.run import Run, UnlaunchedRuns
from benchwatch.model.run_state import Launched, Released
from benchwatch.results import open_results
from benchwatch.results.query import Query
from benchwatch.results.store import ResultStore
from benchwatch.runs.indexes import UNWRITTEN, Unwritten
from benchwatch.runs.outcome import rows_despite_outage
from benchwatch.runs.run_state import RunState

_ABOUT_THE_PAST = ("backfill", "bisect")


@dataclass
class Judgement:
    rows: list[Row]
    """Those of the runs that were judged."""
    troubles: list[str] = field(default_factory=list)
    """What went wrong around the runs, such as a failed release."""
    is_stored: bool = True
    """Else the store was away, and the rows have no verdicts."""
    news: list[Event] = field(default_factory=list)
    open_regressions: int = 0
    repeats: list[Row] = field(default_factory=list)
    """All that the recipes' reproducibility campaigns have measured."""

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


def judge(runs: Sequence[Run], refusals: Sequence[UnlaunchedRuns] = ()) -> Judgement:
    """Also writes the row of each planned run that has none."""
    whole, runs = Judgement([]), list({run.run_id: run for run in runs}.values())  # An evicted run comes twice.
    for where in dict.fromkeys([*(run.results for run in runs), *(refusal.results for refusal in refusals)]):
        own_runs = [run for run in runs if run.results == where]
        own_refusals = [refusal for refusal in refusals if refusal.results == where]
        with _keeping(own_refusals):
            for artifacts in {*(run.store for run in own_runs), *(refusal.artifacts for refusal in own_refusals)}:
                with suppress(ServiceError):  # They stay kept.
                    write_what_was_kept(artifacts, where)
            _judge_in(open_results(where), own_runs, [row for each in own_refusals for row in each.rows], whole)
    whole.news = most_urgent_first(whole.news)
    whole.troubles = leaks_among(runs, whole.rows)
    return whole


@contextmanager
def _keeping(refusals: Sequence[UnlaunchedRuns]) -> Iterator[None]:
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
    query = Query(run_ids={row.run_id for row in rows}, since=min(row.date for row in rows), columns=())
    stored = {row.key: row.recorded_at for row in store.select(query)}
    rows = [row for row in rows if row.key not in stored or stored[row.key] < row.recorded_at]
    store.write(rows)
    rejudge(store, {row.recipe for row in rows}, rows)
    for name in kept:
        UNWRITTEN.remove(artifacts, name)
    return rows


def _judge_in(store: ResultStore, runs: Sequence[Run], refused: list[Row], whole: Judgement) -> None:
    """Adds to `whole`. The number of queries does not depend on the number of recipes."""
    asked: list[Run | Row] = [*runs, *refused]
    stored = stored_rows_of(store, asked)
    recorded, results = {row.run_id for row in stored}, {row.run_id for row in stored if row.status == "ok"}
    missing = [row for run in runs if run.run_id not in recorded for row in rows_despite_outage(run)]
    # A plan that is made again may leave out a run that it had launched.
    missing += [row for row in refused if row.run_id not in results]
    store.write(missing)
    own, changed, node_runs = [*stored, *missing], [], []
    for assessment in assessments(store, {row.recipe for row in own}, own):
        changed += assessment.changed
        node_runs += [run for history in assessment.histories.values() for run in recent_runs(history)]
        whole.rows += assessment.rows
        whole.news += news_of(assessment)
        whole.open_regressions += sum(each.is_open and is_watched(each) for each in assessment.found)
        whole.repeats += [row for row in assessment.stored if row.campaign == "reproducibility"]
    store.write_verdicts(changed)
    whole.news += news_of_nodes(node_runs)
    place = {each.run_id: index for index, each in enumerate(asked)}
    whole.rows.sort(key=lambda row: place.get(row.run_id, -1))


def rejudge(store: ResultStore, recipes: Collection[str], own: Sequence[Row] = ()) -> None:
    store.write_verdicts([row for assessment in assessments(store, recipes, own) for row in assessment.changed])


def leaks_among(runs: Sequence[Run], rows: Sequence[Row]) -> list[str]:
    safe = {row.run_id for row in rows if row.released}
    leaks = []
    for run in (run for run in runs if run.run_id not in safe):
        run_state = RunState(run)
        try:
            if run_state.read(Released) or not run_state.read(Launched):
                continue
            why = run_state.failures().get("release", "its release task did not finish")
        except ServiceError as error:
            why = str(error)
        leaks.append(f"{run.recipe.name}: {run.name} may still hold GPUs on '{run.recipe.cluster}': {why}")
    return leaks
