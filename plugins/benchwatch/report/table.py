"""Rows and measurements in a terminal. Users' text goes in as `Text`, so that it is never read as markup."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchwatch.analysis.order import in_image_order
from benchwatch.model.measurement import Measurement
from benchwatch.model.row import Row

_STYLES = {
    "failed": "red",
    "invalid": "red",
    "REGRESSED": "bold red",
    "SUSPECT": "yellow",
    "improved": "green",
}


def _figure(value: float | None, pattern: str) -> str:
    return "" if value is None else format(value, pattern)


_FIGURES: dict[str, Callable[[Row], str]] = {
    "step s": lambda row: _figure(row.metrics.step_time_s, "#.4g"),
    "tokens/s": lambda row: _figure(row.metrics.tokens_per_s, ",.0f"),
    "TFLOP/s/GPU": lambda row: _figure(row.metrics.tflops_per_gpu, ".4g"),
    "MFU": lambda row: _figure(row.metrics.mfu, ".1%"),
    "change": lambda row: _figure(row.change, "+.1%"),
}


def in_reading_order(rows: Iterable[Row]) -> list[Row]:
    by_recipe = defaultdict(list)
    for row in rows:
        by_recipe[row.recipe].append(row)
    return [row for name in sorted(by_recipe) for of_image in in_image_order(by_recipe[name]) for row in of_image]


def print_rows(rows: Sequence[Row], console: Console) -> None:
    figures = {title: cell for title, cell in _FIGURES.items() if any(map(cell, rows))}
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in ("recipe", "image", "status", *figures, "verdict"):
        table.add_column(title, justify="right" if title in figures else "left", overflow="fold")
    for row in rows:
        verdict = (row.verdict or "").upper() if row.is_regression else row.verdict or ""
        table.add_row(
            Text(row.recipe),
            Text(row.image or ""),
            Text(f"{row.status} (trial)" if row.trial else row.status, _STYLES.get(row.status, "")),
            *(cell(row) for cell in figures.values()),
            Text(verdict, _STYLES.get(verdict, "")),
        )
    console.print(table)


def print_measurement(measurement: Measurement, console: Console) -> None:
    state = Text("valid", "green") if measurement.valid else Text("invalid", "red")
    console.print(Text.assemble(f"{measurement.source} ({measurement.format}): ", state), soft_wrap=True)
    shown = measurement.metrics.model_dump() | measurement.model_dump(
        include={"precision", "global_batch_size", "sequence_length", "flops_source", "peak_tflops"}
    )
    if measurement.window_first is not None:
        shown = {"window": f"{measurement.window_first}:{measurement.window_last}", **shown}
    table = Table(box=None, show_header=False)
    for name, value in shown.items():
        if value is not None:
            table.add_row(name, Text(f"{value:,.6g}" if isinstance(value, float) else str(value)))
    console.print(table)
    for kind, notes in (("problem", measurement.problems), ("warning", measurement.warnings)):
        for note in notes:
            console.print(Text(f" {kind}: {note}"), soft_wrap=True)
