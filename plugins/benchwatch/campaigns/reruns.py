"""A second run of what looks slower: at its suspect points, and away from its nodes. And of what was evicted."""

import logging
from collections.abc import Iterable, Sequence

from benchwatch.analysis.cost import Costs
from benchwatch.analysis.verdict import doubtful
from benchwatch.campaigns.limits import within_limits
from benchwatch.campaigns.planning import Order, plan_each
from benchwatch.model.errors import InputError
from benchwatch.model.row import Row
from benchwatch.model.run import Run
from benchwatch.model.site import Site
from benchwatch.recipes.drafts import Draft
from benchwatch.results import open_results
from benchwatch.steps.assess import assessments, stored_rows_of

log = logging.getLogger(__name__)


def plan_reruns(runs: Sequence[Run], drafts: Sequence[Draft], site: Site, *, evicted: bool = True) -> list[Run]:
    """`drafts` holds the runs' recipes. An `evicted` run is planned as it was, so that its rows are replaced."""
    store, recipes = open_results(site.results), {run.recipe.name for run in runs}
    own, rows, costs = stored_rows_of(store, runs), [], Costs()
    for assessment in assessments(store, recipes, own):
        rows += [row for history in assessment.histories.values() for row in doubtful(history, assessment.rows)]
        costs.learn(assessment.stored)
    gpu_hours = site.nightly.gpu_hours if runs and runs[0].request.campaign == "nightly" else None
    left = gpu_hours and gpu_hours - sum(row.gpu_hours or 0 for row in own)
    lost = {row.run_id for row in own if row.evicted and evicted}
    whole = [row for row in rows if row.run_id not in lost]
    wanted, reruns = [*(run for run in runs if run.run_id in lost), *reruns_of(runs, whole, drafts, site)], []
    for run, reason in within_limits(wanted, costs, left):
        if reason:
            log.warning("%s is not run again: %s", run.recipe.name, reason)
        else:
            reruns.append(run)
    return reruns


def reruns_of(runs: Sequence[Run], suspects: Iterable[Row], drafts: Sequence[Draft], site: Site) -> list[Run]:
    by_name, by_run = {draft.name: draft for draft in drafts}, {run.run_id: list[Row]() for run in runs}
    for row in (row for row in suspects if not row.quarantined):
        by_run[row.run_id].append(row)
    reruns = []
    for run in (run for run in runs if by_run[run.run_id] and run.recipe.judge.rerun):
        try:
            reruns.append(_rerun_of(run, by_run[run.run_id], by_name.get(run.recipe.name), site))
        except InputError as error:
            log.warning("%s is not run again: %s", run.recipe.name, error)
    return reruns


def _rerun_of(run: Run, rows: Sequence[Row], draft: Draft | None, site: Site) -> Run:
    """The recipe is filled in afresh, since its launch holds the run's name and folder."""
    if draft is None:
        raise InputError("its recipe is gone")
    draft = draft.on_track(run.request.track).at_points([row.point for row in rows] if run.is_serving else [])
    [outcome] = plan_each([Order(draft, run.request.with_(rerun_of=run.run_id), run.recipe.image)], site)
    if isinstance(outcome, InputError):
        raise outcome
    if outcome.run.fingerprint_parts != run.fingerprint_parts:
        raise InputError("its recipe was edited since it ran")
    return outcome.run.with_(avoid_nodes=sorted({name for row in rows for name in row.node_names}))
