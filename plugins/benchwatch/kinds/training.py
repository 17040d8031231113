"""Measures a trainer from the steps that it logged."""

from pathlib import Path

from benchwatch.kinds.files import SavedFiles
from benchwatch.kinds.reader import Ingested, Reader
from benchwatch.metrics.files import known_formats, read_path, read_run
from benchwatch.metrics.training import Expectation, measure
from benchwatch.model.measurement import Measurement
from benchwatch.model.row import TRAINING_POINT


class TrainingReader(Reader):
    def _read_run(self, files: SavedFiles) -> dict[str, Measurement]:
        if (trace := read_run(files.written, files.logs)) is None:
            problem = f"no training steps were logged in a known format ({known_formats()})"
            return {TRAINING_POINT: Measurement(problems=[problem])}
        source = trace.source.relative_to(files.scratch).as_posix()
        return {TRAINING_POINT: measure(trace, self._expectation).with_(source=source)}

    def _read_path(self, path: Path) -> list[Ingested]:
        return [Ingested(TRAINING_POINT, measure(trace, self._expectation)) for trace in read_path(path)]

    @property
    def _expectation(self) -> Expectation:
        recipe, cluster = self.run.recipe, self.run.cluster
        return Expectation(
            training=recipe.training,
            model=recipe.model,
            gpus=recipe.gpus,
            gpu=cluster.gpu,
            precision=recipe.precision,
            peak_tflops=cluster.peak_tflops,
        )
