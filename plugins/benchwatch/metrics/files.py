"""Finds the runs in a file or folder, whatever their format."""

import gzip
import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import IO, cast

from benchwatch.metrics.folds import length_of, tally
from benchwatch.metrics.formats import built_in_readers, cloud_logging, line_readers
from benchwatch.metrics.formats.lines import Feeder
from benchwatch.metrics.formats.maxtext_events import EVENTS, HEADER, read_events, record_length
from benchwatch.metrics.runs import resumed, split_runs, with_rates
from benchwatch.metrics.trace import Trace
from benchwatch.model.errors import InputError
from benchwatch.model.files import bulk_kind, files_under

KNOWN_FORMATS = ", ".join(sorted([EVENTS.name, *(reader.format.name for reader in built_in_readers())]))
"""The built-in formats only: plugins are not loaded on import, where a broken one would break every DAG."""


def known_formats() -> str:
    """Return the names of all training formats, those of plugins included, for a message."""
    return ", ".join(sorted([EVENTS.name, *(reader.format.name for reader in line_readers())]))


def read_path(path: Path) -> list[Trace]:
    """Each run in a file or folder, once."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    found = _read_folder(path) if path.is_dir() else _read_file(path)
    if not found:
        raise InputError(
            f"{path} holds no metrics in a known format ({known_formats()}; aiperf, vLLM or SGLang results)"
        )
    by_folder = defaultdict(list)
    for trace in _join_files(found):
        by_folder[trace.source.parent].append(trace)
    runs = [run for traces in by_folder.values() for run in _in_best_format(traces) if run.steps]
    distinct: list[Trace] = []
    for run in sorted(runs, key=lambda run: run.format.rank):
        if not any(_is_copy(run, other) for other in distinct):
            distinct.append(run)
    if len(distinct) == 1:
        return [_completed(distinct[0], found)]
    return distinct or found[:1]


def read_run(written: Path, output: Path) -> Trace | None:
    """One run's steps: from the files that its workload wrote, else from its output."""
    files, logs = _read_folder(written), _read_folder(output)
    for found in (files, logs):
        runs = _in_best_format(_join_files(found))
        # Where a file holds several runs, only its last says how the workload ended.
        last_of_each = {run.source: run for run in runs if run.steps}
        if last_of_each:
            best = max(last_of_each.values(), key=lambda run: run.last_step)
            if (count := sum(run.source == best.source for run in runs)) > 1:
                note = f"{best.source.name} holds {count} runs; the last was measured"
                best = replace(best, warnings=[*best.warnings, note])
            return _completed(best, files + logs)
    return next(iter(files + logs), None)


def _read_folder(folder: Path) -> list[Trace]:
    wanted = [path for path in files_under(folder) if not bulk_kind(path.relative_to(folder).as_posix())]
    return [run for path in wanted for run in _read_file(path)]


def _read_file(path: Path) -> list[Trace]:
    readers = [reader(path) for reader in line_readers()]
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as opened:
            file = cast(IO[bytes], opened)
            if record_length(opened.peek(HEADER.size)[: HEADER.size]) is not None:
                return split_runs(read_events(file, path))
            feeder, is_exported = Feeder(readers), cloud_logging.is_export(opened.peek(4096)[:4096])
            feeder.feed(BytesIO(cloud_logging.as_log(file, feeder.wants)) if is_exported else file)
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    return [run for reader in readers if reader.recognised for run in split_runs(reader.trace)]


def _join_files(traces: Sequence[Trace]) -> list[Trace]:
    """Chains the files that continue each other: chunks of metrics, or one event file for each restart."""
    joined: list[Trace] = []
    latest: dict[object, int] = {}
    for trace in sorted(traces, key=lambda trace: trace.steps[0].number if trace.steps else -1):
        place = (trace.source.parent, trace.format)
        if place in latest and _continues(trace, earlier := joined[latest[place]]):
            is_chunk = trace.source.name.startswith("metrics_step_")
            joined[latest[place]] = replace(
                earlier,
                steps=earlier.steps + trace.steps if is_chunk else resumed(earlier.steps, trace.steps),
                problems=earlier.problems + trace.problems,
            )
        else:
            if trace.steps and (place not in latest or trace.last_step > joined[latest[place]].last_step):
                latest[place] = len(joined)
            joined.append(trace)
    position = {id(trace.steps[0]): index for index, trace in enumerate(traces) if trace.steps}
    return sorted(joined, key=lambda trace: position[id(trace.steps[0])] if trace.steps else -1)


def _continues(later: Trace, earlier: Trace) -> bool:
    if not later.steps or later.source == earlier.source:
        return False
    return later.steps[0].number > earlier.steps[0].number and later.last_step > earlier.last_step


def _in_best_format(traces: Sequence[Trace]) -> list[Trace]:
    if not traces:
        return []
    best = min(traces, key=lambda trace: (-trace.last_step, trace.format.rank))
    return [trace for trace in traces if trace.format == best.format]


def _is_copy(run: Trace, other: Trace) -> bool:
    """The same run, as another rank or another format logged it."""
    if run.source == other.source or length_of(run.steps) != length_of(other.steps):
        return False

    def total(trace: Trace) -> float:
        return sum(seconds * steps for seconds, steps in tally(trace.steps, "seconds").items())

    same_loss = math.isclose(run.steps[-1].loss or 0, other.steps[-1].loss or 0, rel_tol=1e-3)
    return same_loss and math.isclose(total(run), total(other), rel_tol=5e-3)


def _completed(run: Trace, others: Iterable[Trace]) -> Trace:
    """Adds what only another file or rank of the run says: its config, or Megatron-Bridge's rates."""
    config, steps = run.config, run.steps
    for other in others:
        if other.format.framework == run.format.framework:
            config = config.completed_by(other.config)
            steps = with_rates(steps, other.unnumbered_tflops)
    return replace(run, config=config, steps=steps)
