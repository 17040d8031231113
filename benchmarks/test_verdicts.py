"""How well the verdict and the bisection do, at seeds that their constants were not chosen on."""

import json
import os
import resource
import subprocess
import sys
from collections import Counter
from itertools import chain
from statistics import fmean

import pytest

from tests.support.fleet import fleet_history
from tests.support.lab import named_by
from tests.support.project import BENCHWATCH, ROOT
from tests.support.simulation import NOISES, bisection, sweep_history

DETECTION = ROOT.parent / "shared/detection"
SEEDS = range(11, 16)
PLANTINGS = range(11, 31)  # Each plants only 112 drops, so its catch rate is uncertain by several points.
needs_the_series = pytest.mark.skipif(not DETECTION.is_dir(), reason="../shared is absent")


def script(name, *arguments, python=sys.executable):
    return [python, "-B", DETECTION / name, *map(str, arguments)]


def output_of(command, file):
    """Returns the CPU seconds that it took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    file.write_bytes(subprocess.check_output(command, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"}))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def scored(folder, maker, detector):
    series, found = folder / "series.jsonl", folder / "found.jsonl"
    output_of(maker, series)
    seconds = output_of([*detector, series], found)
    figures = json.loads(subprocess.check_output(script("score.py", series, found)))
    nights, reruns = (
        sum(len(json.loads(line).get(key, [])) for line in file.read_text().splitlines())
        for file, key in ((series, "values"), (found, "reruns"))
    )
    return figures | {"reruns": reruns / nights, "cpu_s": seconds}


def summary(title, results, *names):
    print(f"\n{title}")
    for name in names:
        values = [each[name] for each in results]
        print(f"  {name}: {fmean(values):.3f} ({min(values):.3f} to {max(values):.3f})")
    return {name: fmean(each[name] for each in results) for name in names}


def on_generated(folder, title, detector, seeds=SEEDS):
    results = [scored(folder, script("gen_series.py", "--seed", seed), detector) for seed in seeds]
    names = "f1", "false_per_1000", "clear_within_3", "within_1", "within_3", "drift_caught", "reruns", "cpu_s"
    return summary(f"{title}, generated series", results, *names)


def on_real(folder, title, detector):
    planted = [scored(folder, script("plant.py", "--seed", seed), detector) for seed in PLANTINGS]
    unplanted = [scored(folder, script("plant.py", "--size", 0), detector)]
    return summary(f"{title}, planted", planted, "within_3") | summary(
        f"{title}, unplanted", unplanted, "false_per_1000"
    )


@needs_the_series
def test_generated_series(tmp_path):
    on_generated(tmp_path, "Without reruns", [BENCHWATCH, "detect"])
    found = on_generated(tmp_path, "With reruns", [BENCHWATCH, "detect", "--reruns"])
    assert found["f1"] >= 0.9
    assert found["false_per_1000"] <= 1
    assert found["clear_within_3"] >= 0.95
    assert found["reruns"] <= 0.05


@needs_the_series
def test_real_series(tmp_path):
    found = on_real(tmp_path, "benchwatch", [BENCHWATCH, "detect"])
    assert found["within_3"] >= 0.55
    assert found["false_per_1000"] <= 26


@needs_the_series
def test_against_otava(tmp_path):
    otava = script("peers.py", "otava", python=named_by("OTAVA_PYTHON"))
    theirs = on_generated(tmp_path, "Otava", otava)
    ours = on_generated(tmp_path, "benchwatch", [BENCHWATCH, "detect", "--reruns"])
    on_real(tmp_path, "Otava", otava)
    print(f"CPU time: {ours['cpu_s'] / theirs['cpu_s']:.3f} of Otava's (target 0.1)")


def test_a_recipe_of_40_figures():
    results = []
    for noise in NOISES:
        histories = [sweep_history(seed, noise) for seed in range(1000, 1060)]
        alarms, reruns = (sum(len(each[part]) for each in histories) / (60 * 75) for part in (0, 1))
        results.append({"false_per_1000": 1000 * alarms, "reruns": reruns})
        print(f"{noise}: {1000 * alarms:.1f} false alarms in 1,000 nights, reruns on {reruns:.1%}")
    for points, size in ((range(8), 3), ([0], 5), ([0], 3)):
        found = [sweep_history(seed, "plain", 33, (30, points, size))[0] for seed in range(1000, 1100)]
        caught = fmean(any(each.confirmed >= 30 for each in regressions) for regressions in found)
        print(f"{len(points)} points slower by {size} times the noise: {caught:.0%} caught by the third night")
    assert caught >= 0.6
    found = summary("All kinds of noise", results, "false_per_1000", "reruns")
    assert found["false_per_1000"] <= 3
    assert found["reruns"] <= 0.15


def test_bisection():
    found = []
    for setting in ({}, {"noise": 0.02}, {"slow_nodes": 0.05}, {"drop": 0}):
        right, runs = map(fmean, zip(*(bisection(seed, **setting) for seed in range(1000, 2000)), strict=True))
        print(f"{setting}: right {right:.1%} of the time, in {runs:.1f} runs")
        found.append((right, runs))
    assert found[0][0] >= 0.95
    assert found[0][1] <= 14


def test_causes_in_a_fleet():
    outcomes, hours = [], Counter()
    for fleet in map(fleet_history, range(1000, 1020)):
        outcomes, hours = [*outcomes, fleet.outcomes()], hours + fleet.hours
    has_the_cause, right, true, found = (list(chain(*each)) for each in zip(*outcomes, strict=True))
    extra, controls = 1 - hours["nightly"] / hours.total(), hours["controls"] / hours.total()
    print(f"\nOf {len(right)} incidents, {fmean(has_the_cause):.1%} name the right cause in all their recipes")
    print(f"{fmean(right):.1%} also have the very first night, and {true.count(False)} are false alarms")
    print(f"{fmean(found):.1%} of the {len(found)} slowdowns of a recipe were found with their cause and first night")
    print(f"Reruns and controls took {extra:.1%} of the GPU-hours, and controls alone {controls:.1%}")
    assert fmean(has_the_cause) >= 0.95
    assert extra <= 0.1
