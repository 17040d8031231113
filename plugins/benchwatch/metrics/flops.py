"""Counts the FLOPs of one training sample from the model's shape."""

import re

from benchwatch.model.recipe import ModelShape

_SHAPES = {  # layers, hidden, ffn, key/value heads, vocabulary, active experts
    r"llama27b": (32, 4096, 11008, 32, 32000, 1),
    r"llama270b": (80, 8192, 28672, 8, 32000, 1),
    r"llama31?8b": (32, 4096, 14336, 8, 128256, 1),
    r"llama3[13]?70b": (80, 8192, 28672, 8, 128256, 1),
    r"llama31?405b": (126, 16384, 53248, 8, 128256, 1),
    r"mixtral(8x)?7b(v01)?": (32, 4096, 14336, 8, 32000, 2),
}


def known_shape(model: str) -> ModelShape | None:
    """Return the shape of a well-known model. The name must match exactly, since `llama3-70b-lora` does other work."""
    name = re.sub(r"[^a-z0-9]", "", model.lower().rpartition("/")[2]).removeprefix("meta")
    for pattern, (layers, hidden, ffn, kv_heads, vocabulary, experts) in _SHAPES.items():
        if re.fullmatch(pattern, name):
            return ModelShape(
                layers=layers,
                hidden=hidden,
                ffn=ffn,
                kv_heads=kv_heads,
                vocabulary=vocabulary,
                active_experts=experts,
            )
    return None


def flops_per_sample(shape: ModelShape, sequence_length: int) -> float:
    """Count the forward and backward passes with causal attention, as current MaxText and Megatron-Bridge do."""
    attention = 2 * shape.hidden * (shape.hidden + shape.kv_heads * shape.head_size)
    feed_forward = 3 * shape.hidden * shape.ffn * shape.active_experts
    weights = shape.layers * (attention + feed_forward) + shape.hidden * shape.vocabulary
    return 6.0 * weights * sequence_length + 6.0 * shape.layers * shape.hidden * sequence_length**2
