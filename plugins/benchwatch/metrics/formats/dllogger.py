"""NeMo's DLLogger: its JSON file, and the same records on standard output."""

import re
from collections.abc import Mapping
from dataclasses import replace

from benchwatch.metrics.formats.lines import LineReader, count, fields, json_object, number
from benchwatch.metrics.trace import Format, Step
from benchwatch.model.fields import StepRange

# The usual configs log a trailing mean of five steps, so compilation shows in steps 0 to 4.
_FILE = Format("nemo-dllogger", "nemo", counts_from=0, warmup_steps=5, averages_over=5, digits=16)


class _DLLogger(LineReader):
    def record(self, step: object, data: Mapping[str, object], line: str) -> None:
        if step == "PARAMETER":
            self._parameters(data)
        elif (index := count(step)) is not None and "train_step_timing in s" in data:
            found = Step(
                index,
                seconds=number(data["train_step_timing in s"]),
                loss=number(data.get("reduced_train_loss")),
                tflops_per_gpu=number(data.get("TFLOPS_per_GPU")),
            )
            self.add(found, line)

    def _parameters(self, data: Mapping[str, object]) -> None:
        def text(key: str) -> str:
            return str(data.get(f"cfg/{key}")).lower()

        first, last = count(text("nsys_profile/start_step")), count(text("nsys_profile/end_step"))
        profiled = text("nsys_profile/enabled") == "true" and first is not None
        # NeMo says `precision: bf16` for FP8 runs too; the `fp8` flag decides.
        plain = "bf16" if text("fp8") == "false" and "bf16" in text("precision") else None
        self.configure(
            global_batch_size=count(text("global_batch_size")) or None,
            sequence_length=count(text("data/seq_length")) or None,
            optimizer=text("optim/name") if "cfg/optim/name" in data else None,
            precision="fp8" if text("fp8") == "true" else plain,
            profiler_steps=StepRange(first or 0, last) if profiled and last is not None else None,
        )


class DLLoggerFile(_DLLogger):
    format = _FILE
    markers = (b"DLLL {",)

    def read(self, line: str) -> None:
        record = json_object(line[line.index("DLLL {") :])
        if isinstance(record.get("data"), dict):
            self.record(record.get("step"), record["data"], line)


class DLLoggerOutput(_DLLogger):
    format = replace(_FILE, name="nemo-dllogger-stdout", digits=15)
    markers = (b"DLL 2",)
    # The progress bar before the record repeats stale, rounded values.
    _RECORD = re.compile(r"DLL \d{4}-\d\d-\d\d [\d:.]+ - (\d+|PARAMETER) (.*\n?)")

    def read(self, line: str) -> None:
        if record := self._RECORD.search(line):
            self.record(record[1], fields(record[2], "  "), line)
