"""A model's sizing and its profile, for people."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchwatch.sizing.advice import Advice
from benchwatch.sizing.layouts import Sizing


def _count(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"


def print_sizing(sizing: Sizing, isl: int, osl: int, console: Console) -> None:
    shape = f"A mixture of {sizing.experts} experts" if sizing.moe else "Dense"
    block = f", quantization block {sizing.quantization_block}" if sizing.quantization_block else ""
    gpu = f"{sizing.gpu or 'GPUs'} with {sizing.gpu_memory_mib:,} MiB" if sizing.gpu_memory_mib else "Unknown GPUs"
    total = f", {sizing.cluster_gpus} in all" if sizing.cluster_gpus else ""
    for line in (
        f"Read {sizing.source}",
        f"Weights: {sizing.weights_mib:,.0f} MiB ({sizing.weights_from})",
        f"{shape}; KV heads {_count(sizing.kv_heads)}, context {_count(sizing.context)}{block}",
        f"{gpu}, {sizing.gpus_per_node} a node{total}: {sizing.min_gpus} to {sizing.max_gpus} GPUs a worker\n",
    ):
        console.print(Text(line), soft_wrap=True)
    table = Table("layout", box=None)
    for heading in ("nodes", "KV-cache tokens", f"requests of {isl} + {osl}"):
        table.add_column(heading, justify="right")
    for each in sizing.candidates:
        table.add_row(str(each.layout), str(each.nodes), _count(each.kv_tokens), _count(each.concurrency))
    console.print(table)
    for line in (
        *(f"Not {each.strategy}{each.gpus}: {each.reason}" for each in sizing.rejected),
        *(f"Wrote {each.manifest}" for each in sizing.candidates if each.manifest),
        *(f"Warning: {each}" for each in sizing.warnings),
    ):
        console.print(Text(line), soft_wrap=True)


def print_profile(advice: Advice, console: Console) -> None:
    table, chosen = Table("role", "layout", box=None), {(each.role, each.layout) for each in advice.roles}
    for heading in ("concurrency", "requests/s", "tokens/s/GPU", "ms"):
        table.add_column(heading, justify="right")
    table.add_column("limit", overflow="fold")
    for each in advice.candidates:
        figures = ["", "", "", ""]
        if each.concurrency:
            latencies = ", ".join(f"{value:.4g}" for value in each.latencies.values())
            figures = [
                str(each.concurrency),
                f"{each.requests_per_s:.4g}",
                f"{each.tokens_per_s_per_gpu:,.0f}",
                latencies,
            ]
        table.add_row(
            each.role, str(each.layout) + " *" * ((each.role, each.layout) in chosen), *figures, Text(each.note)
        )
    console.print(table)
    written = [f"Wrote {advice.manifest}"] if advice.manifest else []
    for line in (f"\n{advice.sentence}", f"It spent {advice.gpu_hours:.3g} GPU-hours.", *written):
        console.print(Text(line), soft_wrap=True)
