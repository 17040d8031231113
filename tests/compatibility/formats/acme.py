"""A log format that was written as the manual of 090c79a said. It must keep working as it is, so never edit it."""

from benchwatch.metrics.formats.lines import LineReader, count, fields, number
from benchwatch.metrics.trace import Format, Step


class AcmeOutput(LineReader):
    format = Format("acme-stdout", "acme", counts_from=0, warmup_steps=5)
    markers = (b"acme |",)

    def read(self, line: str) -> None:
        logged = fields(line, "|")
        self.configure(global_batch_size=count(logged["batch"]))
        self.add(Step(count(logged["step"]), seconds=number(logged["time"]), loss=number(logged["loss"])), line)
