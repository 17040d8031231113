"""Keeps a night within the site's GPU-hours and its time to finish by."""

import datetime as dt
import logging
from collections.abc import Iterator, Sequence

from benchwatch.analysis.cost import Costs
from benchwatch.model.clock import now
from benchwatch.model.row import Row
from benchwatch.model.run import Run
from benchwatch.model.site import LocalCluster, Site

log = logging.getLogger(__name__)


def next_time(time: dt.time, after: dt.datetime) -> dt.datetime:
    moment = dt.datetime.combine(after.astimezone(dt.UTC).date(), time, dt.UTC)
    return moment if moment > after else moment + dt.timedelta(days=1)


def within_limits(runs: Sequence[Run], costs: Costs, gpu_hours: float | None) -> Iterator[tuple[Run, str | None]]:
    """Yield the runs by priority, each with any reason to leave it out. A cheaper run may fit after a dearer one."""
    free_at: dict[str, dt.datetime] = {}
    for run in sorted(runs, key=lambda run: -run.recipe.priority):
        cost, finish_by = costs.of(run), run.request.finish_by
        basis = "going by its last runs" if cost.is_known else "going by its timeout, since it has not run yet"
        start, duration = free_at.get(run.recipe.cluster, now()), dt.timedelta(seconds=cost.seconds)
        if gpu_hours is not None and cost.gpu_hours > gpu_hours:
            left = max(0, gpu_hours)
            yield run, f"the night has {left:.4g} GPU-hours left, and it takes {cost.gpu_hours:.4g}, {basis}"
        elif finish_by and start + duration > finish_by:
            yield run, f"it would not finish by {finish_by:%H:%M} UTC, {basis}"
        else:
            gpu_hours = gpu_hours and gpu_hours - cost.gpu_hours
            if isinstance(run.cluster, LocalCluster):  # Its runs take turns.
                free_at[run.recipe.cluster] = start + duration
            yield run.with_(start_by=finish_by and finish_by - duration), None


def affordable(runs: Sequence[Run], costs: Costs, spent: Sequence[Row], site: Site) -> list[Run]:
    """Return those of the reruns or controls that fit in what the `spent` rows have left of the night."""
    gpu_hours = site.nightly.gpu_hours if runs and runs[0].request.campaign == "nightly" else None
    left, fitting = gpu_hours and gpu_hours - sum(row.gpu_hours or 0 for row in spent), []
    for run, reason in within_limits(runs, costs, left):
        if reason:
            log.warning("%s %s: %s", run.recipe.name, "gets no control" if run.control else "is not run again", reason)
        else:
            fitting.append(run)
    return fitting
