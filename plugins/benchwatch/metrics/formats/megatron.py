"""The standard output of Megatron-LM and Megatron-Bridge."""

import math
import re
from pathlib import Path

from benchwatch.metrics.formats.lines import LineReader, count, fields, number, usual_line
from benchwatch.metrics.trace import Format, Step

_ELAPSED, _RATE = "elapsed time per iteration (ms)", "throughput per GPU (TFLOP/s/GPU)"
_FIELDS = (_ELAPSED, _RATE, "global batch size", "lm loss", "grad norm", "number of nan iterations")


class MegatronOutput(LineReader):
    format = Format("megatron-stdout", "megatron", counts_from=1, warmup_steps=3, digits=5)
    # A terminal may wrap a step's record over several lines, and each of those lines needs a marker.
    markers = (b"| consumed samples:", b" per iteration (ms):", b"lm loss:", b"nan iterations:", b"Step Time")
    _START = re.compile(r"iteration\s+(\d{1,15})/\s*(\d{1,15})\s*(?=\|)")
    _USUAL = usual_line(
        r"iteration +<int>/ *<int> \| consumed samples: [ 0-9]++\| elapsed time per iteration \(ms\): <float> \|"
        r"(?: throughput per GPU \(TFLOP/s/GPU\): <float> \|)?+(?: (?!throughput per)[^|]*+\|)*? "
        r"global batch size: +<int> \| lm loss: <float> \|(?:[^|]*+\|)*? grad norm: [0-9.]++ \|"
        r"(?:[^|]*+\|)*? number of nan iterations: +0 \|\n"
    )
    _BRIDGE_RATE = re.compile(r"Step Time *: *[\d.]+s +GPU utilization: *(\d+\.?\d*) *(?:MODEL_)?TFLOP")

    def __init__(self, source: Path) -> None:
        super().__init__(source)
        self._open: Step | None = None
        self._first_line = ""

    def read(self, line: str) -> None:
        if rate := self._BRIDGE_RATE.search(line):
            self.trace.unnumbered_tflops.append(float(rate[1]))
            self.recognised = True
        if usual := self._USUAL.search(line):
            step, last, milliseconds, tflops, batch, loss = usual.groups()
            self.configure(final_step=int(last), global_batch_size=int(batch) or None)
            self._open = Step(int(step), float(milliseconds) / 1000, float(loss), number(tflops))
            self.add(self._open, line)
            return
        if start := self._START.search(line):
            self._open, self._first_line = Step(int(start[1])), line
            self.configure(final_step=int(start[2]))
        if self._open and "|" in line:
            self._fill(self._open, fields(line[start.end() :] if start else line, "|", _FIELDS))

    def _fill(self, step: Step, logged: dict[str, str]) -> None:
        """Add what one line of its record says to the step, which counts as logged once it has a time."""
        self.configure(global_batch_size=count(logged.get("global batch size")) or None)
        step.config = self.trace.config
        if _RATE in logged:
            step.tflops_per_gpu = number(logged[_RATE])
        if "lm loss" in logged:
            step.loss = number(logged["lm loss"])
        if math.isnan(number(logged.get("grad norm")) or 0) or count(logged.get("number of nan iterations")):
            step.diverged = True
        if step.seconds is None and (milliseconds := number(logged.get(_ELAPSED))) is not None:
            step.seconds = milliseconds / 1000
            self.add(step, self._first_line)
