"""MaxText's standard output and its metrics files."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from benchwatch.metrics.folds import FIGURES, folded
from benchwatch.metrics.formats.lines import LineReader, count, fields, host_of, json_object, number
from benchwatch.metrics.trace import Config, Format, Step
from benchwatch.model.fields import StepRange

STEP_TIME = "perf/step_time_seconds"
SCALARS = (STEP_TIME, "learning/loss", "perf/per_device_tflops_per_sec", "perf/per_device_tokens_per_sec")
FOLD_FROM = 200
# Dispatch is asynchronous: step 0 holds compilation, and steps 1 and 2 can read as almost no time.
OUTPUT = Format("maxtext-stdout", "maxtext", counts_from=0, warmup_steps=3, logs_every_step=True, digits=3)


def config_from(params: Mapping[str, str]) -> Config:
    profiler = params.get("profiler", "").strip("'\"").lower().removeprefix("profilertype.")
    profiled = None
    if profiler not in ("", "none"):
        start = count(params.get("skip_first_n_steps_for_profiler", 1)) or 0
        profiled = StepRange(start, start + (count(params.get("profiler_steps", 5)) or 0) + 1)
    steps = count(params.get("steps"))
    return Config(
        global_batch_size=count(params.get("global_batch_size_to_train_on")) or None,
        sequence_length=count(params.get("max_target_length")) or None,
        optimizer=params.get("opt_type", "").lower().removeprefix("optimizertype.") or None,
        final_step=steps - 1 if steps else None,
        profiler_steps=profiled,
        writes_xplane=profiler == "xplane" or None,
    )


def step_from(step: int, scalars: Mapping[str, float | None]) -> Step:
    seconds, loss, tflops, tokens = map(scalars.get, SCALARS)
    return Step(step, seconds, loss, tflops, tokens)


def mark_ramp_up(steps: list[Step]) -> None:
    """Rates are absent while the batch ramps up, so earlier steps without them did less work."""
    full = next((index for index, step in enumerate(steps) if step.tflops_per_gpu is not None), 0)
    for step in steps[:full]:
        step.disturbed = True


class MaxTextMetrics(LineReader):
    format = replace(OUTPUT, name="maxtext-metrics", digits=7)
    markers = (STEP_TIME.encode(),)

    def __init__(self, source: Path) -> None:
        super().__init__(source)
        self._seen_rates, self._records = False, 0

    def read(self, line: str) -> None:
        scalars = json_object(line)
        if not scalars and line.startswith("{") and not self.trace.warnings:
            self.trace.warnings.append(f"line {self._records + 1} of the metrics is not whole JSON")
        step = count(scalars.get("step", self._records))
        if STEP_TIME not in scalars or step is None:
            return
        self._records += 1
        self.add(step_from(step, {tag: number(scalars.get(tag)) for tag in SCALARS}), line)
        if not self._seen_rates and self.trace.steps[-1].tflops_per_gpu is not None:
            self._seen_rates = True
            mark_ramp_up(self.trace.steps)


class MaxTextOutput(LineReader):
    format = OUTPUT
    markers = (b"completed step: ", b"completed profiler ", b"Config param ")
    # Hosts that share a pipe can glue two records into one line.
    _STEP = re.compile(r"completed (profiler \S+ )?step: (\d{1,15})([,\s](?:(?!completed ).)*\n?)")
    _PARAM = re.compile(r"Config param (\w+): ?(.*)\n")
    _EARLY_LOSS = re.compile(r"\bloss:? +([^\s,]+)")
    _ORDINARY = re.compile(
        rb"completed step: ([0-9]{1,15}), seconds: N, TFLOP/s/device: N, Tokens/s/device: N, "
        rb"total_weights: [0-9.]++, loss: N(?:,.*+)?\n".replace(b"N", rb"([0-9]{1,99}+\.[0-9]++)")
    )

    def __init__(self, source: Path) -> None:
        super().__init__(source)
        self._params: dict[str, str] = {}

    def read_all(self, lines: bytes) -> None:
        parts, stride = self._ORDINARY.split(lines), 1 + self._ORDINARY.groups
        between, numbers, *columns = (parts[at::stride] for at in range(stride))
        is_special = b"Config param " in lines or b"[Rampup" in lines
        if FOLD_FROM <= len(numbers) == lines.count(b"completed ") and not is_special:
            prefixes = [each.rpartition(b"\n")[2].decode(errors="replace") for each in set(between[:-1])]
            first, is_one_host = int(numbers[0]), len(set(map(host_of, prefixes))) == 1
            if is_one_host and list(map(int, numbers)) == list(range(first, first + len(numbers))):
                for step in folded(first, dict(zip(FIGURES, columns, strict=True)), self.shelf):
                    self.add(step, prefixes[0])
                return
        super().read_all(lines)

    def read(self, line: str) -> None:
        if param := self._PARAM.search(line):
            self._params[param[1]] = param[2].strip()
            self.trace.config, self.recognised = config_from(self._params), True
        for profiler, step, rest in self._STEP.findall(line):
            logged, loss = fields(rest, ","), self._EARLY_LOSS.search(rest)
            seconds = number(logged.get("seconds"))
            if seconds is None and not profiler:
                continue
            found = Step(
                int(step),
                seconds=seconds,
                loss=number(loss[1]) if loss else None,
                tflops_per_gpu=number(logged.get("TFLOP/s/device", logged.get("TFLOP/s"))),
                tokens_per_s_per_gpu=number(logged.get("Tokens/s/device")),
                disturbed=bool(profiler) or "[Rampup Batch Size Phase]" in line,
            )
            self.add(found, line)
