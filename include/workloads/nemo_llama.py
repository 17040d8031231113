"""Runs NeMo 2's own Llama 3.1 8B recipe on mock data for a few steps. torchrun starts one for each GPU."""

import argparse
import os

import fiddle
from nemo.collections.llm.recipes import llama31_8b
from nemo.collections.llm.recipes.precision.mixed_precision import bf16_with_fp8_mixed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, required=True)
parser.add_argument("--global-batch-size", type=int, required=True)
parser.add_argument("--precision", choices=["bf16", "fp8"], required=True)
options = parser.parse_args()

nodes, gpus_per_node = int(os.environ["NNODES"]), int(os.environ["GPUS_PER_NODE"])
benchmark = llama31_8b.pretrain_recipe(num_nodes=nodes, num_gpus_per_node=gpus_per_node)
benchmark.data.global_batch_size = options.global_batch_size
benchmark.trainer.max_steps = options.steps
benchmark.trainer.log_every_n_steps = 1
if options.precision == "fp8":
    benchmark.trainer.plugins = bf16_with_fp8_mixed()
# Validation and checkpoints would cost GPU time and measure nothing.
benchmark.trainer.limit_val_batches = 0
benchmark.trainer.enable_checkpointing = False
benchmark.log.ckpt = None
fiddle.build(benchmark)()
