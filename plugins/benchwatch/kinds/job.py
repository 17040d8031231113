"""Measures a job, which is any workload that runs to its end. It has only the metrics that its recipe defines."""

from pathlib import Path

from benchwatch.kinds.files import SavedFiles
from benchwatch.kinds.reader import Ingested, Reader
from benchwatch.model.measurement import Measurement
from benchwatch.model.row import JOB_POINT


class JobReader(Reader):
    def _read_run(self, files: SavedFiles) -> dict[str, Measurement]:
        return {JOB_POINT: Measurement()}

    def _read_path(self, path: Path) -> list[Ingested]:
        return [Ingested(JOB_POINT, Measurement())]
