"""Records results that were made elsewhere."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from benchwatch.artifacts import open_store
from benchwatch.artifacts.store import sha256_of
from benchwatch.artifacts.transfer import copy_files, scrubbed
from benchwatch.kinds.serving import setting_of
from benchwatch.metrics import training
from benchwatch.metrics.files import read_path
from benchwatch.metrics.serving import measure as serving
from benchwatch.metrics.serving.files import read_reports
from benchwatch.metrics.serving.report import Report
from benchwatch.model.errors import InputError
from benchwatch.model.files import bulk_kind, files_under
from benchwatch.model.measurement import Measured, Measurement
from benchwatch.model.names import digest
from benchwatch.model.row import TRAINING_POINT, Row
from benchwatch.model.run import Run
from benchwatch.model.serving import Load, Point
from benchwatch.results import open_results
from benchwatch.runs.rows import finished, unmeasured_rows, with_measurement
from benchwatch.runs.run_state import RunState, scrubber_of
from benchwatch.steps.judge import Judgement, judge
from benchwatch.steps.parse import expectation_of


def origin_of(path: Path) -> str:
    """The same files give the same run, so that ingesting them twice leaves one row."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    files = [file for file in files_under(path) if not bulk_kind(file.relative_to(path).as_posix())]
    return f"ingest/{digest(sorted(map(sha256_of, files if path.is_dir() else [path])))}"


def ingest(path: Path, run_for: Callable[[int], Run]) -> Judgement:
    """`run_for` gives a run for each repeat: a file can hold several runs, or one point several times."""
    first = run_for(0)
    repeats: Counter[Point | None] = Counter()
    by_repeat: dict[int, list[tuple[Point | None, Measurement]]] = defaultdict(list)
    for point, measurement in _measurements(path, first):
        by_repeat[repeats[point]].append((point, measurement))
        repeats[point] += 1
    runs = [run_for(repeat) if repeat else first for repeat in by_repeat]
    for run, measurements in zip(runs, by_repeat.values(), strict=True):
        RunState(run).write(run)
        RunState(run).write(Measured(points={at.name if at else TRAINING_POINT: own for at, own in measurements}))
        _keep(path, run)
        open_results(run.results).write(_rows(run, measurements))
    return judge(runs)


def _measurements(path: Path, run: Run) -> Sequence[tuple[Point | None, Measurement]]:
    load = run.recipe.load
    if load is None:
        return [(None, training.measure(trace, expectation_of(run))) for trace in read_path(path)]
    if not (reports := read_reports(path)):
        raise InputError(f"{path} holds no result of aiperf, genai-perf, vLLM or SGLang")
    if load.phases:
        raise InputError(f"{run.recipe.name} is a staged load, whose phases cannot be told from result files")
    for report in reports:
        report.point = _point_of(report, load)
    return [(report.point, serving.measure(report, setting_of(run))) for report in reports]


def _point_of(report: Report, load: Load) -> Point:
    """The load that the file states. Where it does not record the lengths, they are the recipe's."""
    own = report.point
    if own.isl and own.osl:
        return own
    alike = [point for point in load.points if point.agrees_with(own)] or load.points
    lengths = {(point.isl, point.osl) for point in alike}
    if len(lengths) > 1:
        raise InputError(f"{report.source} does not say its lengths, and the recipe has several: give --set load.isl=N")
    isl, osl = lengths.pop()
    stated = own.with_(isl=own.isl or isl, osl=own.osl or osl)
    # aiperf's records alone do not say the load either.
    return alike[0] if len(alike) == 1 and own == Point() else stated


def _rows(run: Run, measurements: Sequence[tuple[Point | None, Measurement]]) -> list[Row]:
    rows = []
    for point, measurement in measurements:
        reason = "; ".join(measurement.problems) or None
        [row] = unmeasured_rows(run, "invalid" if reason else "ok", reason, [point] if point else None)
        rows.append(with_measurement(row, measurement))
    return finished(rows, run)


def _keep(path: Path, run: Run) -> None:
    target = open_store(run.workload_folder)
    if path.is_dir():
        copy_files(open_store(str(path)), target, scrubber_of(run))
        return
    with tempfile.TemporaryDirectory(prefix="benchwatch-") as scratch:
        link = Path(scratch, "original")
        link.symlink_to(path.absolute())
        target.upload(scrubbed(link, scrubber_of(run)), path.name)
