"""A long log is folded, and measures as it would step by step."""

import random
from functools import partial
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
    st.sampled_from([[""], [""], [""], ["I0301 07:32:24 "], [" 1: "], [" 0: ", " 1: "], ["", ""]]),
    st.sampled_from(BETWEEN),
    st.booleans(),
    st.integers(0, 2),
)


def with_bridge_rates(times):
    return [a + b for a, b in zip(logs.bridge_rates(times), logs.megatron_lines(times, rate=False), strict=True)]


WRITERS = {
    "maxtext": [lambda times: logs.maxtext_lines(times, loss=99)],
    "metrics": [
        lambda times: [line.replace("tflops_per_sec", "other") for line in logs.maxtext_metrics(times)],
        logs.maxtext_metrics,
    ],
    "megatron": [
        logs.megatron_lines,
        partial(logs.megatron_lines, interval=5),
        partial(logs.megatron_lines, norm="nan"),
    ],
    "bridge": [with_bridge_rates],
    "nemo2": [partial(logs.nemo2_lines, last=99)],
    "dllogger": [lambda times: logs.dllogger_file(times, {})[1:]],
}


@pytest.mark.parametrize("writers", WRITERS.values(), ids=WRITERS)
@settings(max_examples=120)
@given(st.lists(STRETCHES, min_size=1, max_size=4), RANGES, RANGES, st.integers(400, 6000), st.integers(3, 90))
def test_folding_changes_no_measurement(tmp_path_factory, writers, stretches, window, profiled, batch, every):
    folder, chance, texts, following = tmp_path_factory.mktemp("logs"), random.Random(1), [""], 0
    for jump, steps, hosts, between, is_a_new_file, variant in stretches:
        first, write = max(0, following + jump), writers[variant % len(writers)]
        written = write([chance.uniform(1, 3) for _ in range(first + steps)])[first:]
        texts += [""] * is_a_new_file
        texts[-1] += between + "".join(host + line for line in written for host in hosts)
        following = first + steps
    for number, text in enumerate(texts):
        (folder / f"{number}.log").write_text(text)

    def measured(fold_from, fold_every):
        expected = Expectation(Training(window=window, profiler_steps=profiled), gpus=8)
        sizes = patch.multiple(lines, BLOCK_BYTES=200, BATCH_BYTES=batch, FOLD_EVERY=fold_every)
        with sizes, patch.object(maxtext, "FOLD_FROM", fold_from):
            return [measure(trace, expected).with_(step_times=[]) for trace in read_path(folder)]

    assert measured(3, every) == measured(10**9, 10**9)


def test_a_long_run_is_kept_in_few_steps_and_its_slowest_is_drawn(project):
    times = [9.0 if step == 31_234 else 2 + step % 3 / 10 for step in range(50_011)]
    [trace] = read_path(project.write("log", "".join(logs.maxtext_lines(times, loss=999))))
    found = measure(trace, Expectation())
    assert len(trace.steps) < 500
    assert (found.valid, found.window_first, found.window_last) == (True, 10, 50_010)
    assert (found.metrics.get("step_time_s"), found.metrics.get("step_time_max_s")) == (2.1, 9)
    assert found.metrics.get("step_time_mean_s") == pytest.approx(sum(times[10:]) / 50_001, rel=1e-12)
    assert (31_234, 9.0) in found.step_times


def test_interleaved_hosts_are_folded_in_any_format(project, monkeypatch):
    monkeypatch.setattr(lines, "FOLD_EVERY", 1000)
    written = logs.megatron_lines([2.0] * 2001)
    [trace] = read_path(project.write("log", "".join(f"{host}: {line}" for line in written for host in range(4))))
    found = measure(trace, Expectation())
    assert len(trace.steps) < 20
    assert (found.valid, found.window_last, found.metrics.get("step_time_s")) == (True, 2001, 2)


def test_a_fold_is_not_taken_for_the_logging_interval(project, monkeypatch):
    monkeypatch.setattr(lines, "FOLD_EVERY", 980)
    written = [line for step, line in enumerate(logs.megatron_lines([2.0] * 1100), 1) if step % 10]
    [trace] = read_path(project.write("log", "".join(written)))
    assert "the log lacks step 20" in measure(trace, Expectation(is_excerpt=True)).problems[0]
