"""Seeded nights and bisections, for the tests and the benchmarks."""

import datetime as dt
import math
import random
from collections import defaultdict

from benchwatch.analysis.bisection import belief_from
from benchwatch.analysis.scales import Scale
from benchwatch.analysis.together import read_together
from benchwatch.analysis.tracker import Tracker
from benchwatch.judging.history import histories_of
from benchwatch.judging.regressions import regressions_in
from benchwatch.judging.series import Breadth
from benchwatch.model.metrics import BUILT_IN
from tests.support.rows import START, row

METRICS = ("output_tokens_per_s", "ttft_p50_ms", "tpot_p50_ms", "ttft_p99_ms", "tpot_p99_ms")
SPECS = {metric: BUILT_IN[metric] for metric in METRICS}
SCALES = [Scale(metric, BUILT_IN[metric]) for metric in METRICS]
NOISES = ("plain", "heavy tails", "wandering", "slow nodes", "two node pools")


def sweep_history(seed, noise, nights=80, drop=None):
    """A recipe of 8 points whose 40 figures each have noise of their own; a node slows the whole run.

    `drop` is a night, the points that are slower from then on, and by how many times their noise.
    Returns its regressions, and the nights that were run again.
    """
    rng = random.Random(f"{seed}/{noise}")
    sizes = {(point, metric): rng.choice((0.003, 0.01, 0.02)) for point in range(8) for metric in METRICS}
    wander = {figure: rng.gauss(0, 0.92) for figure in sizes}

    def run(night, points, **fields):
        node = rng.uniform(0.05, 0.3) if noise == "slow nodes" and rng.random() < 0.05 else 0
        pool = 4 * (noise == "two node pools" and rng.random() < 0.3)
        for point in points:
            metrics = {}
            for metric in METRICS:
                error = rng.gauss(0, 1)
                if noise == "heavy tails":
                    error /= math.sqrt(rng.gammavariate(1.5, 2) / 3)
                elif noise == "wandering":
                    error = 0.4 * error + wander[point, metric]
                error += pool + (drop[2] if drop and night >= drop[0] and point in drop[1] else 0)
                slowdown = math.exp(node + error * sizes[point, metric])
                metrics[metric] = 100 / slowdown if metric.endswith("_per_s") else 100 * slowdown
            image = f"demo:{START.date() + dt.timedelta(night)}"
            yield row(image, point=f"c{point}", metrics=metrics, metric_specs=SPECS, **fields)

    def read(point, rows):
        runs = [each.metrics for each in rows if each.point == f"c{point}"]
        own = [trackers[point, metric] for metric in METRICS]
        scores = [[scale.score(each[scale.metric]) for each in runs] for scale in SCALES]
        parts = zip(own, scores, map(Breadth.of(METRICS * 8).around, METRICS), strict=True)
        figures = [(tracker, tracker.read(each, breadth)) for tracker, each, breadth in parts]
        return zip(own, read_together(figures, 8), strict=True)

    trackers, rows, reran = defaultdict(lambda: Tracker(0.01)), [], []
    for night in range(nights):
        wander = {figure: rng.gauss(0.6 * level, 0.8 * 0.92) for figure, level in wander.items()}
        first = list(run(night, range(8), run_id=f"night-{night}"))
        suspect = [point for point in range(8) if any(reading.wants_a_rerun for _, reading in read(point, first))]
        tonight = [*first, *run(night, suspect, run_id=f"rerun-{night}", rerun_of=f"night-{night}")]
        for point in range(8):
            for tracker, reading in read(point, tonight):
                tracker.take(reading)
        rows += tonight
        reran += [night] * bool(suspect)
    return regressions_in(histories_of(rows)["demo"]), reran


def bisection(seed, noise=0.01, drop=3, slow_nodes=0.0, images=64, budget=30):
    """Nothing is known beforehand, not even the noise. Returns whether the answer is right, and the runs taken."""
    rng = random.Random(seed)
    culprit, runs, wanted = rng.randrange(1, images), defaultdict(list), [0, images - 1]
    while True:
        for place in wanted:
            node = rng.uniform(5, 30) * (rng.random() < slow_nodes)
            runs[place].append(noise * (rng.gauss(0, 1) - drop * (place >= culprit) - node))
        belief, spent = belief_from(runs, images, math.log1p(0.01)), sum(map(len, runs.values()))
        if belief.next_place is None or spent >= budget:
            found = None if belief.no_drop > 0.5 else belief.first_bad.index(max(belief.first_bad))
            return found == (culprit if drop else None), spent
        wanted = [belief.next_place]
