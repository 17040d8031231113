"""NeMo 2's standard output."""

import re

from benchwatch.metrics.formats.lines import LineReader, count, fields, number
from benchwatch.metrics.trace import Format, Step


class NeMo2Output(LineReader):
    format = Format("nemo2-stdout", "nemo", counts_from=0, warmup_steps=5)
    markers = (b"Training epoch ",)
    _STEP = re.compile(r"Training epoch (\d+), iteration (\d{1,15})/(\d{1,15}) *(\|.*\n?)")

    def read(self, line: str) -> None:
        match = self._STEP.search(line)
        logged = fields(match[4], "|") if match else {}
        if not match or "train_step_timing in s" not in logged:
            return
        # The iteration starts again with each epoch; the global step does not.
        step = count(logged.get("global_step", match[2]))
        batch = count(logged.get("global_batch_size"))
        self.configure(global_batch_size=batch or None, final_step=int(match[3]))
        found = Step(
            int(match[2]) if step is None or match[1] == "0" else step,
            seconds=number(logged["train_step_timing in s"]),
            loss=number(logged.get("reduced_train_loss")),
            tflops_per_gpu=number(logged.get("TFLOPS_per_GPU")),
        )
        self.add(found, line)
