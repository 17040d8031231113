"""Begins a new attempt of a run: writes its description and lists it as open. It starts nothing on the cluster."""

import secrets

from benchwatch.model.clock import now
from benchwatch.model.run import Run
from benchwatch.model.run_state import Opened, Released
from benchwatch.runs.indexes import OPEN_RUNS, OpenRun
from benchwatch.runs.run_state import RunState


def open_run(run: Run) -> None:
    run_state = RunState(run)
    with run_state.step("open"):
        run_state.write(run_state.description())
        OPEN_RUNS.add(run.store, run.run_id, OpenRun(folder=run.folder, since=now()))
        run_state.delete(Released)
        run_state.write(Opened(attempt=secrets.token_hex(6)))
