"""Measures a run from what was collected. A workload that exited 0 has not thereby succeeded."""

import tempfile
from pathlib import Path

from benchwatch.artifacts.logs import LOGS
from benchwatch.artifacts.store import Store, in_parallel
from benchwatch.artifacts.transfer import with_reasons_to_leave
from benchwatch.kinds.serving import measure_points
from benchwatch.metrics.files import KNOWN_FORMATS, read_run
from benchwatch.metrics.training import Expectation, measure
from benchwatch.model.files import bulk_kind
from benchwatch.model.measurement import Measured, Measurement
from benchwatch.model.row import TRAINING_POINT
from benchwatch.model.run import Run
from benchwatch.model.run_state import Status
from benchwatch.runs.run_state import RunState


def parse(run: Run) -> dict[str, Measurement]:
    """By point. There are none if the trainer did not finish, or the server never served."""
    run_state = RunState(run)
    with run_state.step("parse"):
        status, run = run_state.read(Status), run_state.description()
        if status is None or status.state != "succeeded":
            return {}
        points = (
            measure_points(run, run_state.store) if run.has_server else {TRAINING_POINT: _measure(run, run_state.store)}
        )
        run_state.write(Measured(points=points))
        return points


def _measure(run: Run, store: Store) -> Measurement:
    with tempfile.TemporaryDirectory(prefix="benchwatch-") as scratch:
        written, output = Path(scratch, "workload"), Path(scratch, LOGS)
        files, logs = store.below(written.name), store.below(LOGS)
        wanted = [entry for entry, left in with_reasons_to_leave(files.entries()) if not left]
        wanted = [entry for entry in wanted if not bulk_kind(entry.path)]
        in_parallel(lambda entry: files.download(entry.path, written / entry.path), wanted)
        in_parallel(lambda entry: logs.download(entry.path, output / entry.path), logs.entries())
        trace = read_run(written, output)
    if trace is None:
        return Measurement(problems=[f"no training steps were logged in a known format ({KNOWN_FORMATS})"])
    return measure(trace, expectation_of(run)).with_(source=trace.source.relative_to(scratch).as_posix())


def expectation_of(run: Run) -> Expectation:
    return Expectation(
        training=run.recipe.training,
        model=run.recipe.model,
        gpus=run.recipe.gpus,
        gpu=run.cluster.gpu,
        precision=run.recipe.precision,
        peak_tflops=run.cluster.peak_tflops,
    )
