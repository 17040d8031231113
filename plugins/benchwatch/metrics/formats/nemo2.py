"""NeMo 2's standard output."""

import re

from benchwatch.metrics.formats.lines import LineReader, count, fields, number, usual_line
from benchwatch.metrics.trace import Format, Step

_TIME = "train_step_timing in s"
_FIELDS = ("global_batch_size", "global_step", "reduced_train_loss", _TIME, "TFLOPS_per_GPU")


class NeMo2Output(LineReader):
    format = Format("nemo2-stdout", "nemo", counts_from=0, warmup_steps=5)
    markers = (b"Training epoch ",)
    _STEP = re.compile(r"Training epoch (\d+), iteration (\d{1,15})/(\d{1,15}) *(\|.*\n?)")
    _USUAL = usual_line(
        r"Training epoch <int>, iteration <int>/<int> \| lr: [^|]*+\| global_batch_size: <int> \| global_step: <int> "
        r"\| reduced_train_loss: <float> \| train_step_timing in s: <float> \|(?: TFLOPS_per_GPU: <float> \|)?+ "
        r"consumed_samples: [0-9]++\n"
    )

    def read(self, line: str) -> None:
        if usual := self._USUAL.search(line):
            epoch, iteration, last, batch, global_step, loss, seconds, tflops = usual.groups()
        elif (match := self._STEP.search(line)) and _TIME in (logged := fields(match[4], "|", _FIELDS)):
            epoch, iteration, last = match.group(1, 2, 3)
            batch, global_step, loss, seconds, tflops = map(logged.get, _FIELDS)
        else:
            return
        self.configure(global_batch_size=count(batch) or None, final_step=int(last))
        # The iteration starts again with each epoch, but the global step does not.
        step = None if epoch == "0" else count(global_step)
        self.add(Step(int(iteration) if step is None else step, number(seconds), number(loss), number(tflops)), line)
