"""Replays recipes' histories, one recipe at a time: years of a fleet's rows do not fit in a worker's memory."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from benchwatch.judging.history import History, histories_of
from benchwatch.judging.regressions import Regression, regressions_in
from benchwatch.judging.verdicts import judged, judged_trials
from benchwatch.model.row import Acceptance, Row
from benchwatch.model.run import Run
from benchwatch.results.query import LIGHT, Query
from benchwatch.results.store import ResultStore


@dataclass(frozen=True)
class Assessment:
    rows: list[Row]
    """Those of the runs that were asked about, in that order."""
    stored: list[Row]
    """All of their recipe's."""
    changed: list[Row]
    """Those whose verdict is not the stored one."""
    histories: dict[str, History]
    found: list[Regression]
    """In those histories, past ones too."""


def assess(rows: Sequence[Row], acceptances: Sequence[Acceptance], run_ids: Collection[str]) -> Assessment:
    """Stores nothing. An earlier trial keeps the verdict that it was given when it ran."""
    histories, fresh, found = histories_of(rows, acceptances), [], []
    for history in histories.values():
        found += (regressions := regressions_in(history))
        fresh += judged(history, regressions)
    trials = [row for row in rows if row.trial and row.run_id in run_ids]
    for subject in {row.subject for row in trials}:
        fresh += judged_trials((row for row in trials if row.subject == subject), histories.get(subject, History([])))
    before = {row.key: row for row in rows}
    stored = list((before | {row.key: row for row in fresh}).values())
    place = {run_id: index for index, run_id in enumerate(run_ids)}
    own = sorted((row for row in stored if row.run_id in place), key=lambda row: (place[row.run_id], row.point_order))
    return Assessment(own, stored, [row for row in fresh if row is not before[row.key]], histories, found)


def assessments(store: ResultStore, recipes: Collection[str], own: Sequence[Row] = ()) -> Iterator[Assessment]:
    """One for each recipe with rows. `own` are asked about, and outrank the stored ones, which lack bulky columns."""
    words: Mapping[str, list[Acceptance]] = defaultdict(list)
    for each in store.acceptances(recipes):
        words[each.recipe].append(each)
    asked: dict[str, list[Row]] = defaultdict(list)
    for row in own:
        asked[row.recipe].append(row)
    published = store.by_recipe(Query(recipes, columns=LIGHT))
    for recipe, rows in chain(published, _left_in(asked)):
        whole = asked.pop(recipe, [])
        merged = list({row.key: row for row in (*rows, *whole)}.values())
        yield assess(merged, words[recipe], dict.fromkeys(row.run_id for row in whole))


def _left_in(asked: Mapping[str, list[Row]]) -> Iterator[tuple[str, list[Row]]]:
    """Looks only once the published recipes have been taken out."""
    yield from ((recipe, []) for recipe in list(asked))


def stored_rows_of(store: ResultStore, runs: Sequence[Run | Row]) -> list[Row]:
    """With all their columns."""
    requests = [run.request if isinstance(run, Run) else run for run in runs]
    days = [each.date for each in requests]
    between = min(days, default=None), max(days, default=None)
    return store.select(
        Query(None, {run.run_id for run in runs}, *between, trials=any(each.trial for each in requests))
    )
