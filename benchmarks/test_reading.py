"""Starting up, and reading files."""

import itertools
import json
import random
import sys

import pytest

from benchmarks.timing import process, seconds
from benchwatch.metrics.files import read_path
from tests.support import logs
from tests.support.project import BENCHWATCH, ROOT

# As the DAG processor does it: in a fork of a process that has Airflow loaded.
FORKED = """if True:
    import os, statistics, sys, time
    import airflow.sdk.bases.operator, airflow.sdk.definitions.decorators
    from airflow.dag_processing.dagbag import DagBag
    from airflow.serialization.serialized_objects import DagSerialization
    def parse():
        began = time.perf_counter()
        if not (child := os.fork()):
            [dag] = DagBag(sys.argv[1]).dags.values()
            os._exit(not DagSerialization.to_dict(dag))
        assert os.waitpid(child, 0)[1] == 0
        return time.perf_counter() - began
    print(statistics.median(parse() for _ in range(5)))
"""


def test_parsing_the_dags(project, holds, scale):
    text = project.recipe(campaigns="nightly").read_text()
    for number in range(round(1000 * scale) - 1):
        project.write(f"recipes/{number}.yaml", text)
    files = [project.write("empty.py", "from airflow.sdk import DAG\ndag = DAG('empty')\n"), *ROOT.glob("dags/*.py")]
    ways = {
        "as a process": lambda file: process(sys.executable, file, rounds=5)[0],
        "in a fork": lambda file: float(process(sys.executable, "-c", FORKED, file)[2].split()[-1]),
    }
    for way, parse in ways.items():
        empty, *shipped = map(parse, files)
        holds(f"the slowest file {way}, in empty ones of {empty:.2f} s", max(shipped) / empty, 1.5, way == "in a fork")


def test_the_command_lines_start(project, holds):
    project.recipe()
    airflow = process(sys.executable, "-c", "import airflow.sdk", rounds=7)[0]
    for words in (["--help"], ["check"], ["parse", project.write("log", "".join(logs.maxtext_lines()))]):
        holds(f"{words[0]}, in imports of {airflow:.2f} s", process(BENCHWATCH, *words, rounds=7)[0] / airflow, 1 / 3)


@pytest.mark.parametrize("trainer", ["maxtext", "megatron"])
@pytest.mark.parametrize(("share", "most"), [(0.0001, 10), (0.01, 10), (1, 50)])
def test_a_gigabyte_of_log(tmp_path, holds, scale, share, most, trainer):
    """Megatron's is the slowest of the formats that are read a line at a time."""
    chance, file = random.Random(1), tmp_path / "train.log"
    noise = [
        f"I0301 07:32:24.{chance.randrange(10**6):06} train-0:{chance.randrange(999)} NCCL INFO "
        f"Channel {n % 32:02}/0 : {n % 8}[{n % 8}] -> {chance.randrange(256)} via P2P/CUMEM "
        f"comm 0x{chance.getrandbits(48):x}\n"
        for n in range(round(1 / share) - 1)
    ]
    times = [chance.gauss(2, 0.01) for _ in range(100_000)]
    word, start, after, lines = {
        "maxtext": ("completed step", "completed step: ", ",", logs.maxtext_lines(times, loss=1009)),
        "megatron": ("consumed samples", " [2026-03-01 07:32:24] iteration ", "/", logs.megatron_lines(times, total=1)),
    }[trainer]
    rests = [after + line.partition(after)[2] for line in lines]
    with file.open("w") as log:
        size, steps, between = 0, itertools.count(), "".join(noise)
        while size < 1e9 * scale:
            size += log.write(f"{start}{next(steps)}{chance.choice(rests)}{between}")
    try:
        grep = process("grep", "-a", "-c", word, file, rounds=3)[0]
        took, megabytes, printed = process(BENCHWATCH, "parse", "--json", file)
    finally:
        file.unlink()
    [run] = json.loads(printed)
    assert (run["last_step"] + 1, run["metrics"]["step_time_s"]) == (next(steps), pytest.approx(2, abs=0.005))
    is_slow = trainer == "megatron" and share >= 0.01
    holds(f"time, in greps of {grep:.2f} s", took / grep, most, is_a_known_miss=is_slow)
    holds("MB of memory", megabytes, 200)


def test_an_event_file(tmp_path, holds, scale):
    accumulator = pytest.importorskip(
        "tensorboard.backend.event_processing.event_accumulator", reason="the extra `bench`"
    )
    from tensorboardX import SummaryWriter

    steps = round(10_000 * scale)
    with SummaryWriter(str(tmp_path)) as writer:
        for step in range(steps):
            for tag, value in {**logs.maxtext_scalars(step, 2.0), **{f"learning/{n}": n for n in range(4)}}.items():
                writer.add_scalar(tag, value, step)
    [file] = tmp_path.iterdir()
    theirs = seconds(lambda: accumulator.EventAccumulator(str(file), {"scalars": 0}).Reload(), 3)
    assert len(read_path(file)[0].steps) == steps
    ours = seconds(lambda: read_path(file), 3)
    holds(f"time, in EventAccumulator's {theirs:.1f} s", ours / theirs, 0.1)
