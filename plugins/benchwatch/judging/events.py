"""What a campaign's judgement has to tell. The keys stay the same whichever judge finds it, and whenever."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from benchwatch.judging.assess import Assessment
from benchwatch.judging.history import earlier_series
from benchwatch.judging.regressions import Regression
from benchwatch.judging.slow_nodes import NodeRun, slow_nodes
from benchwatch.model.events import DagRun, Event
from benchwatch.model.images import short_image
from benchwatch.model.names import digest
from benchwatch.model.row import NO_NEW_IMAGE, Row


def news_of(assessment: Assessment) -> list[Event]:
    """Of one recipe. Much of it may have been told before."""
    rows, stored = [row for row in assessment.rows if not row.may_fail], assessment.stored
    return [
        *_regressions(assessment),
        *_streaks(rows, stored, "Failed", "Running again", lambda row: row.has_failed and row.reason),
        *_streaks(rows, stored, "SLO missed", "SLO met again", lambda row: row.run_missed_slo and row.slo_detail),
        *_streaks(rows, stored, "Not run", None, _why_left_out(rows)),
        *_new_series(rows, assessment),
    ]


def most_urgent_first(news: Iterable[Event]) -> list[Event]:
    """Any other headline is that of a regression."""
    later = ("Recovered in ", "Failed", "Running again", "SLO ", "Not run", "Slow nodes", "New series")
    return sorted(news, key=lambda each: [*(n for n, own in enumerate(later) if each.headline.startswith(own)), -1][0])


def about(row: Row, headline: str, line: str, **keys: Any) -> Event:
    dag_run = DagRun(dag_id=row.airflow_dag_id, run_id=row.airflow_run_id or "") if row.airflow_dag_id else None
    return Event(headline=headline, line=line, dag_run=dag_run, artifacts=row.artifacts_url, **keys)


def is_watched(regression: Regression) -> bool:
    return not max(regression.history.rows, key=lambda row: row.recorded_at).quarantined


def _regressions(assessment: Assessment) -> Iterator[Event]:
    """Its first bad image moves as gaps are filled, so a regression is known by any run that it spans."""
    own = {row.run_id for row in assessment.rows}
    for regression in filter(is_watched, assessment.found):
        main, builds = regression.main, regression.history.builds
        later = [each.main.first for each in assessment.found if each.history is regression.history]
        end = min(place for place in (*later, regression.closed or len(builds)) if place > regression.confirmed)
        span = [f"slower/{row.run_id}" for build in builds[main.first : end] for row in build]
        around = builds[max(0, main.first - 1) : end + 1]
        is_touched = any(row.run_id in own for build in around for row in build)
        if regression.is_open or (is_touched and regression.has_recovered):
            headline = "Drifting slower" if main.is_gradual else f"{short_image(main.first_bad.image)} is slower"
            key = f"slower/{builds[regression.confirmed][0].run_id}"
            yield about(main.first_bad, headline, regression.sentence, keys=[key], known_by=span)
        if regression.closed and regression.has_recovered:
            row = next(row for row in builds[regression.closed] if row.status == "ok")
            line = f"{row.subject} is back at its level from before {short_image(main.first_bad.image)}"
            ended = [f"over/{key}" for key in span]
            keys = {
                "keys": [f"over/slower/{builds[regression.confirmed][0].run_id}"],
                "known_by": ended,
                "follows": span,
            }
            yield about(row, f"Recovered in {short_image(row.image)}", line, **keys)


def _why_left_out(rows: Sequence[Row]) -> Callable[[Row], str | None]:
    failed = {row.run_id for row in rows if row.has_failed}

    def why(row: Row) -> str | None:
        is_news = row.status == "not_run" and row.run_id not in failed and not str(row.reason).startswith(NO_NEW_IMAGE)
        return row.reason if is_news else None

    return why


def _streaks(
    rows: Sequence[Row], stored: Sequence[Row], headline: str, ending: str | None, fault: Callable[[Row], Any]
) -> Iterator[Event]:
    """A recipe that goes wrong in the same way night after night is told once, and again when that ends."""
    by_run = defaultdict(list)
    for row in stored:
        by_run[row.run_id].append(row)
    sound = defaultdict(list)
    for own in by_run.values():
        if own[0].status == "ok" and not own[0].rerun_of and not any(map(fault, own)):
            sound[own[0].subject, own[0].campaign].append(own[0])
    for first in (by_run[run_id][0] for run_id in dict.fromkeys(row.run_id for row in rows)):
        earlier = [row for row in sound[first.subject, first.campaign] if row.listed_at < first.listed_at]
        since = max(earlier, key=lambda row: row.listed_at).run_id if earlier else ""
        # Each image of a backfill is a matter of its own.
        streak = digest(
            [headline, first.subject, first.campaign, first.image if first.campaign == "backfill" else since]
        )
        if faulty := [row for row in by_run[first.run_id] if fault(row)]:
            row = faulty[0]
            reason = str(fault(row)).strip().partition("\n")[0]
            way = digest([streak, re.sub(r"\S*\d\S*", "", reason)])  # Without names of pods and images.
            yield about(row, headline, f"{row.title}: {reason}", keys=[streak, way], known_by=[way])
        elif ending and first.status == "ok" and first.campaign != "backfill" and not first.rerun_of:
            yield about(
                first,
                ending,
                f"{first.subject} on {short_image(first.image)}",
                keys=[f"over/{streak}"],
                follows=[streak],
            )


def news_of_nodes(runs: Sequence[NodeRun]) -> Iterator[Event]:
    for node in slow_nodes(runs):
        keys = [f"node/{node.name}/{row.run_id}" for row in node.slow_runs]
        recipes = ", ".join(sorted({row.recipe for row in node.slow_runs}))
        line = f"{node.name} on '{node.cluster}' slowed {len(keys)} runs whose images were not slow: {recipes}"
        yield about(node.slow_runs[-1], "Slow nodes", line, keys=keys)


def _new_series(rows: Sequence[Row], assessment: Assessment) -> Iterator[Event]:
    own, lines = {row.key for row in rows}, {}
    for history in assessment.histories.values():
        earlier = earlier_series(history.rows)
        measured = sorted((row for row in history.rows if row.status == "ok"), key=lambda row: row.recorded_at)
        for series, row in {row.series: row for row in reversed(measured)}.items():
            if row.key in own and series in earlier and history.series_of(row) == series:
                changed = ", ".join(earlier[series].keys_changed_in(row)) or "the load generator"
                lines[f"{row.subject} has no baseline since these changed: {changed}"] = row
    for line, row in lines.items():
        yield about(row, "New series", line, keys=[f"series/{row.run_id}/{row.point}"])
