"""A log format for step lines in the style of nanoGPT, like `iter 10: loss 3.5000, time 250.00ms`."""

import re

from benchwatch.metrics.formats.lines import LineReader, number
from benchwatch.metrics.trace import Format, Step


class NanoGptOutput(LineReader):
    format = Format("nanogpt", "nanogpt", counts_from=0, warmup_steps=5)
    markers = (b": loss ",)
    _STEP = re.compile(r"\biter (\d{1,15}): loss (\S+), time (\d+\.\d+)ms")

    def read(self, line: str) -> None:
        if match := self._STEP.search(line):
            self.add(Step(int(match[1]), seconds=float(match[3]) / 1000, loss=number(match[2])), line)
