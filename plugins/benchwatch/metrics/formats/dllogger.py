"""NeMo's DLLogger: its JSON file, and the same records on standard output."""

import re
from collections.abc import Mapping
from dataclasses import replace

from benchwatch.metrics.formats.lines import LineReader, count, fields, json_object, number, usual_line
from benchwatch.metrics.trace import Format, Step
from benchwatch.model.fields import StepRange

# The usual configs log a trailing mean of five steps, so compilation shows in steps 0 to 4.
_FILE = Format("nemo-dllogger", "nemo", counts_from=0, warmup_steps=5, averages_over=5, digits=16)
_STEP_FIELDS = ("train_step_timing in s", "reduced_train_loss", "TFLOPS_per_GPU")


class _DLLogger(LineReader):
    """Interprets a record, which is either the run's parameters or one step."""

    def record(self, step: object, data: Mapping[str, object], line: str) -> None:
        if step == "PARAMETER":
            self._parameters(data)
        elif (index := count(step)) is not None and "train_step_timing in s" in data:
            seconds, loss, tflops = [number(data.get(name)) for name in _STEP_FIELDS]
            self.add(Step(index, seconds, loss, tflops), line)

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
    _USUAL = usual_line(
        r"DLL \d{4}-\d\d-\d\d [0-9:.]++ - <int> reduced_train_loss : <float>  (?:[^T:]*+: [^ ]++  )*?"
        r"train_step_timing in s : <float>  (?:TFLOPS_per_GPU : <float>  )?+epoch : [0-9]++ *\n"
    )

    def read(self, line: str) -> None:
        if usual := self._USUAL.search(line):
            step, loss, seconds, tflops = usual.groups()
            self.add(Step(int(step), float(seconds), float(loss), number(tflops)), line)
        elif record := self._RECORD.search(line):
            names = () if record[1] == "PARAMETER" else _STEP_FIELDS
            self.record(record[1], fields(record[2], "  ", names), line)
