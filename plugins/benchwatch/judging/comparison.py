"""A change's runs against one image: its level in the series, or its runs of just now."""

import math
from collections.abc import Sequence
from itertools import pairwise

from benchwatch.analysis.gates import Gate, gates_of
from benchwatch.analysis.noise import caution, noise_of, settled
from benchwatch.analysis.shifts import BASELINE_NIGHTS
from benchwatch.analysis.tracker import MIN_BASELINE, NOISE_NIGHTS, Tracker
from benchwatch.judging.history import History
from benchwatch.judging.verdicts import Finding, with_findings
from benchwatch.model.images import short_image
from benchwatch.model.recipe import Judge
from benchwatch.model.row import Row, Verdict

_ASSUMED_NOISE = 0.01
_SUSPECT, _CERTAIN = 2.1, 2.8  # standard errors


def compared(changed: Sequence[Row], reference: Sequence[Row], history: History, *, paired: bool) -> list[Row]:
    """`history` ends at the reference's image, unless the runs are `paired`: it then only tells the noise."""
    breadth = len({(row.point, gate) for row in changed for gate in gates_of(row)})
    result = []
    for row in changed:
        own, others = (
            [each for each in rows if each.status == "ok" and history.series_of(each) == history.series_of(row)]
            for rows in (changed, reference)
        )
        findings = []
        for gate in gates_of(row):
            figure = history.figures.get((history.series_of(row), gate))
            runs, base = ([each for each in rows if gate in gates_of(each)] for rows in (own, others))
            findings.append(_finding(gate, runs, base, figure.tracker if figure else None, breadth, paired=paired))
        if findings and all(each.below_floor for each in own) and not any(each.below_floor for each in others):
            findings.append(Finding("regressed" if len(own) > 1 else "suspect", str(row.below_floor)))
        result.append(with_findings(row, findings))
    return result


def _finding(
    gate: Gate, runs: Sequence[Row], base: Sequence[Row], tracker: Tracker | None, breadth: int, *, paired: bool
) -> Finding:
    if not base:
        return Finding("no_baseline", "the other image has no result from the same load generator to compare with")
    scores, others = [gate.score(row) for row in runs], [gate.score(row) for row in base]
    differences = [after - before for each in (scores, others) for before, after in pairwise(each)]
    differences += tracker.steps[-NOISE_NIGHTS:] if tracker else []
    noise = max(noise_of(differences or [0]), _ASSUMED_NOISE * (len(differences) < MIN_BASELINE - 1))
    level, known = settled(others, noise, max(others))
    if tracker and not paired:
        level, known = _level_of(tracker) or (level, known)
    value, worth = settled(scores, noise, level)
    error = noise * math.sqrt(1 / worth + 1 / known)
    least = math.log1p(runs[0].min_change or Judge().min_change)
    suspect, certain = (
        max(least, times * error * caution(breadth, max(len(differences), MIN_BASELINE)))
        for times in (_SUSPECT, _CERTAIN)
    )
    reruns = [gate.score(row) for row in runs if row.rerun_of]
    gap = level - value
    verdict: Verdict = "improved" if -gap > certain else "steady"
    if not reruns and gap > suspect:
        verdict = "suspect"
    # Repeats may all have had the slow node that the rerun avoided.
    elif reruns and gap > certain and level - max(reruns) > gap / 3:
        verdict = "regressed"
    detail = f"{gate.movement(level, value, 2 * error)}, against {short_image(base[0].image)}"
    threshold = math.expm1(certain if reruns else suspect)
    return Finding(verdict, detail, gate.metric, gate.value(level), gate.change(level, value), threshold)


def _level_of(tracker: Tracker) -> tuple[float, float] | None:
    """None if the latest image may have left the level, so that only its own runs speak for it."""
    latest = tracker.readings[-1]
    if not latest.noise or (abs(latest.value - latest.baseline) > latest.threshold and not latest.shift):
        return None
    return tracker.centre_of(tracker.level, latest.noise), min(len(tracker.level), BASELINE_NIGHTS)
