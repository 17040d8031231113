"""The standard output of Megatron-LM and Megatron-Bridge."""

import math
import re
from pathlib import Path

from benchwatch.metrics.formats.lines import LineReader, count, fields, number, usual_line
from benchwatch.metrics.trace import Format, Step

_ELAPSED, _RATE = "elapsed time per iteration (ms)", "throughput per GPU (TFLOP/s/GPU)"
_SKIPPED, _NANS = "number of skipped iterations", "number of nan iterations"
_FIELDS = (_ELAPSED, _RATE, "global batch size", "lm loss", "loss scale", "grad norm", _SKIPPED, _NANS)


class MegatronOutput(LineReader):
    format = Format("megatron-stdout", "megatron", counts_from=1, warmup_steps=3, digits=5)
    # A terminal may wrap a step's record over several lines, and each of those lines needs a marker.
    markers = (b"| consumed samples:", b" per iteration (ms):", b"lm loss:", b"iterations:", b"Step Time")
    _START = re.compile(r"iteration\s+(\d{1,15})/\s*(\d{1,15})\s*(?=\|)")
    _USUAL = usual_line(
        r"iteration +<int>/ *<int> \| consumed samples: [ 0-9]++\| elapsed time per iteration \(ms\): <float> \|"
        r"(?: throughput per GPU \(TFLOP/s/GPU\): <float> \|)?+(?: (?!throughput per)[^|]*+\|)*? "
        r"global batch size: +<int> \| lm loss: <float> \|(?:[^|]*+\|)*? grad norm: [0-9.]++ \|"
        r"(?:[^|]*+\|)*? number of skipped iterations: +0 \| number of nan iterations: +0 \|\n"
    )
    _BRIDGE_RATE = re.compile(r"Step Time *: *[\d.]+s +GPU utilization: *(\d+\.?\d*) *(?:MODEL_)?TFLOP")

    def __init__(self, source: Path) -> None:
        super().__init__(source)
        self._open: Step | None = None
        """The step whose record may go on in the next line."""
        self._first_line = ""
        self._record: dict[str, str] = {}

    def read(self, line: str) -> None:
        if "Step Time" in line and (rate := self._BRIDGE_RATE.search(line)):
            self.trace.unnumbered_tflops.append(float(rate[1]))
            self.recognised = True
        if "|" not in line:
            return
        if usual := self._USUAL.search(line):
            step, last, milliseconds, tflops, batch, loss = usual.groups()
            if int(last) != self.trace.config.final_step or int(batch) != self.trace.config.global_batch_size:
                self.configure(final_step=int(last), global_batch_size=int(batch) or None)
            self.add(Step(int(step), float(milliseconds) / 1000, float(loss), number(tflops)), line)
            self._open = None
            return
        if start := self._START.search(line):
            self._open, self._first_line, self._record = Step(int(start[1])), line, {}
            self.configure(final_step=int(start[2]))
        if self._open:
            self._record |= fields(line[start.end() :] if start else line, "|", _FIELDS)
            self._fill(self._open, self._record)
            if _NANS in self._record:
                self._open = None

    def _fill(self, step: Step, logged: dict[str, str]) -> None:
        """Give the step what its record has said so far. It counts as logged once it has a time."""
        self.configure(global_batch_size=count(logged.get("global batch size")) or None)
        step.config = self.trace.config
        step.tflops_per_gpu, step.loss = number(logged.get(_RATE)), number(logged.get("lm loss"))
        step.skipped, nans = bool(count(logged.get(_SKIPPED))), count(logged.get(_NANS))
        has_nan = bool(nans) or math.isnan(number(logged.get("grad norm")) or 0)
        step.diverged = has_nan and not step.skipped
        # The logged loss is the mean over the iterations that were not skipped, and it is 0 or absent if all were.
        if step.skipped and not step.loss:
            # An overflow is normal for as long as the loss scale can still fall.
            is_stuck = has_nan and (number(logged.get("loss scale")) or math.inf) <= 1
            step.loss = math.nan if nans or is_stuck else None
        if step.seconds is None and (milliseconds := number(logged.get(_ELAPSED))) is not None:
            step.seconds = milliseconds / 1000
            self.add(step, self._first_line)

    def take_whole_steps(self) -> list[Step]:
        steps = super().take_whole_steps()
        # Only the end of a wrapped record says whether its step was skipped.
        if steps and steps[-1] is self._open:
            self.logged.append(steps.pop())
        return steps
