"""A model's sizing, for people."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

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
