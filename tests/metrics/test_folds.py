"""A long log is folded, and measures as it would step by step."""

import random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchwatch.metrics.files import read_path
from benchwatch.metrics.formats import lines, maxtext
from benchwatch.metrics.training import Expectation, measure
from benchwatch.model.recipe import Training
from tests.support import logs

RANGES = st.none() | st.tuples(st.integers(0, 300), st.integers(0, 300)).map(lambda ends: "{}:{}".format(*sorted(ends)))
BETWEEN = [
    *("", "NCCL INFO\n", "Config param profiler: xplane\n", "[Rampup Batch Size Phase]: ", "completed step: 7, sec"),
    "completed step: 150, seconds: 2.000, TFLOP/s/device: 1.000, Tokens/s/device: 1.000, total_weights: 1, loss: nan\n",
]
STRETCHES = st.tuples(
    st.sampled_from([0, 0, 0, 1, 40, -1, -30, -100, -1000]),
    st.integers(1, 150),
    st.sampled_from(["", "", "", "I0301 07:32:24 ", " 1: "]),
    st.sampled_from(BETWEEN),
    st.booleans(),
)


@settings(max_examples=400)
@given(st.lists(STRETCHES, min_size=1, max_size=4), RANGES, RANGES, st.integers(400, 6000))
def test_folding_changes_no_measurement(tmp_path_factory, stretches, window, profiled, batch):
    folder, chance, texts, following = tmp_path_factory.mktemp("logs"), random.Random(1), [""], 0
    for jump, steps, prefix, between, is_a_new_file in stretches:
        first, times = max(0, following + jump), [chance.uniform(1, 3) for _ in range(steps)]
        texts += [""] * is_a_new_file
        texts[-1] += between + "".join(logs.maxtext_lines(times, first, loss=99, prefix=prefix))
        following = first + steps
    for number, text in enumerate(texts):
        (folder / f"{number}.log").write_text(text)

    def measured(fold_from):
        expected = Expectation(Training(window=window, profiler_steps=profiled), gpus=8)
        with patch.multiple(lines, BLOCK_BYTES=200, BATCH_BYTES=batch), patch.object(maxtext, "FOLD_FROM", fold_from):
            return [measure(trace, expected).with_(step_times=[]) for trace in read_path(folder)]

    assert measured(3) == measured(10**9)


def test_a_long_run_is_kept_in_few_steps_and_its_slowest_is_drawn(project):
    times = [9.0 if step == 31_234 else 2 + step % 3 / 10 for step in range(50_011)]
    [trace] = read_path(project.write("log", "".join(logs.maxtext_lines(times, loss=999))))
    found = measure(trace, Expectation())
    assert len(trace.steps) < 500
    assert (found.valid, found.window_first, found.window_last) == (True, 10, 50_010)
    assert (found.metrics.step_time_s, found.metrics.step_time_max_s) == (2.1, 9)
    assert found.metrics.step_time_mean_s == pytest.approx(sum(times[10:]) / 50_001, rel=1e-12)
    assert (31_234, 9.0) in found.step_times
