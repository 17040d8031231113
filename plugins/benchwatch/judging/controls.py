"""Decides whether a control run was slow, and notes that on the published rows that it was run for.

Controls are stored with the trials. The note lets a verdict follow from the published rows alone.
"""

from collections.abc import Iterable, Sequence

from benchwatch.model.clock import now
from benchwatch.model.row import Row
from benchwatch.model.run import Control, Run
from benchwatch.results.query import Query
from benchwatch.results.store import ResultStore

_AS_SLOW = 3.5  # times the noise
_UNEXPLAINED_SHARE = 0.25


def slow_below(good: float, bad: float, noise: float) -> float:
    """Return the score below which a control is slow. It must explain most of the drop, or the image is slower too."""
    size = good - bad
    return bad + min(size / 2, max(_AS_SLOW * noise, _UNEXPLAINED_SHARE * size))


def is_slow(control: Control, rows: Iterable[Row]) -> bool | None:
    """Return None if the control's rows tell nothing: it failed, is void, or ran another build than was meant."""
    for row in rows:
        is_the_build = control.digest is None or row.image_digest in (None, control.digest)
        if row.status == "ok" and not row.void and is_the_build and control.metric in row.metrics:
            value = row.metrics[control.metric]
            return value > control.limit if row.spec_of(control.metric).better == "lower" else value < control.limit
    return None


def with_control(row: Row, control_id: str, *, was_slow: bool | None) -> Row:
    """Return the row with the control's outcome. The very same row is returned if it has that already."""
    fast = sorted({*row.fast_controls, control_id} - ({control_id} if was_slow is not False else set()))
    slow = sorted({*row.slow_controls, control_id} - ({control_id} if was_slow is not True else set()))
    if (fast, slow) == (row.fast_controls, row.slow_controls):
        return row
    return row.without_verdict().with_(fast_controls=fast, slow_controls=slow, recorded_at=now())


def note_controls(store: ResultStore, runs: Sequence[Run], rows: Sequence[Row]) -> list[Row]:
    """Note the outcome of each control among the `runs`, whose results are among `rows`. Return the rewritten rows."""
    controls = [(run, run.control) for run in runs if run.control]
    if not controls:
        return []
    served, dates = {each for _, control in controls for each in control.serves}, [run.request.date for run in runs]
    changed = []
    for stored in store.select(Query(None, served, min(dates), max(dates), trials=False)):
        row = stored
        for run, control in (each for each in controls if stored.run_id in each[1].serves):
            own = (each for each in rows if each.run_id == run.run_id)
            row = with_control(row, run.run_id, was_slow=is_slow(control, own))
        changed += [row] if row is not stored else []
    store.write(changed)
    return changed


def withdraw_control(store: ResultStore, control: Row) -> list[Row]:
    """Remove the notes of a control that should not count, and return the rewritten rows."""
    same_date = store.select(Query(since=control.date, until=control.date, trials=False))
    noted = [row for row in same_date if control.run_id in (*row.fast_controls, *row.slow_controls)]
    changed = [with_control(row, control.run_id, was_slow=None) for row in noted]
    store.write(changed)
    return changed
