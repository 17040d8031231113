"""Tracks one candidate layout during a profile: what its stored rows show for each role, and what to measure next."""

import datetime as dt
import re
from collections.abc import Sequence

from benchwatch.model.row import Row
from benchwatch.model.run_state import DIED_UNDER_LOAD
from benchwatch.sizing.advice import Capacity
from benchwatch.sizing.layouts import Candidate
from benchwatch.sizing.roles import Role
from benchwatch.sizing.search import Search

_OUT_OF_MEMORY = re.compile(r"(?i)out of memory|OutOfMemory|No available memory|not enough memory")


def _short_reason(row: Row) -> str:
    """Return the first line of the row's reason, and the out-of-memory line from its log if there is one."""
    lines = (row.reason or "").splitlines() or [""]
    cause = next((line.strip() for line in lines[1:] if _OUT_OF_MEMORY.search(line)), None)
    return lines[0].removesuffix(":") + (f": {cause[:200]}" if cause else "")


class LayoutProgress:
    """The measurements of one layout so far. `started` is when the current profile began."""

    def __init__(self, candidate: Candidate, rows: Sequence[Row], started: dt.datetime, most_concurrency: int) -> None:
        self.candidate = candidate
        self._ceiling = min(most_concurrency, candidate.concurrency or most_concurrency)
        served = {row.run_id for row in rows if row.status != "failed" or DIED_UNDER_LOAD in (row.reason or "")}
        # Forget an earlier profile's failures, which may have been the cluster's fault, unless it ran out of memory.
        rows = [
            row
            for row in sorted(rows, key=lambda row: row.recorded_at)
            if row.status != "not_run" and not row.evicted
            if row.status == "ok" or row.recorded_at >= started or _OUT_OF_MEMORY.search(row.reason or "")
        ]
        self._rows = [row for row in rows if row.run_id in served]
        self.failure = next((_short_reason(row) for row in rows if row.run_id not in served), None)
        if candidate.concurrency == 0:
            self.failure = "its weights leave no room for one request"

    def _by_level(self, role: Role) -> dict[int, Row]:
        return {row.concurrency or 0: row for row in self._rows if role.measured_by(row)}

    def search(self, role: Role) -> Search:
        readings = {level: role.reading(row) for level, row in self._by_level(role).items()}
        return Search(readings, self._ceiling, role.first_guess(self.candidate, self._ceiling))

    def best_per_gpu(self, role: Role) -> float:
        """Return the most requests a second per GPU that were measured within the targets, or 0 if none were."""
        search = self.search(role)
        return search.readings[search.best].requests_per_s / self.candidate.gpus if search.best else 0

    def next(self, role: Role, to_beat: float) -> list[int]:
        """Return the concurrencies to measure next, or none if the layout cannot reach `to_beat` requests/s per GPU."""
        search = self.search(role)
        return [] if self.failure or search.most_requests_per_s / self.candidate.gpus < to_beat else search.next()

    def has_missed(self, role: Role) -> bool:
        """Return whether the layout was measured and missed a target even with one request at a time."""
        alone = self.search(role).readings.get(1)
        return bool(alone and alone.latency_ratio and not alone.is_within)

    def capacity(self, role: Role, to_beat: float) -> Capacity:
        search, note = self.search(role), self._note(role, to_beat)
        capacity = Capacity(role=role.name, strategy=self.candidate.strategy, gpus=self.candidate.gpus, note=note)
        if search.best is None:
            return capacity
        metrics = self._by_level(role)[search.best].metrics
        return capacity.with_(
            concurrency=search.best,
            requests_per_s=metrics.get("requests_per_s"),
            tokens_per_s_per_gpu=role.tokens_per_s(self.best_per_gpu(role)),
            latencies={metric: metrics[metric] for metric in role.limits},
        )

    def _note(self, role: Role, to_beat: float) -> str:
        """Return why the search for this layout's capacity ended."""
        search = self.search(role)
        if search.next() and self.failure:
            return f"failed: {self.failure}"
        if search.next():
            return "not finished" if self.next(role, to_beat) else "more load could not make it the best"
        if search.over is None:
            return f"its KV cache or --max-concurrency allows no more than {self._ceiling} requests"
        row = self._by_level(role)[search.over]
        values = {metric: row.metrics.get(metric) for metric in role.limits}
        misses = [
            f"{metric} is {value:.4g}" if value else f"{metric} was not measured"
            for metric, value in values.items()
            if not value or value > role.limits[metric]
        ]
        return f"at concurrency {search.over}: {', '.join(misses) if row.status == 'ok' else _short_reason(row)}"
