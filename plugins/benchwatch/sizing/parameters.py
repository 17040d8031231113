"""Counts a decoder's parameters from its config, for when there are no weight files to measure."""

import re
from typing import NamedTuple

from benchwatch.model.errors import InputError
from benchwatch.sizing.config import ModelConfig

_UNGATED = ("gpt2", "gpt_neox", "gptj", "gpt_bigcode", "opt", "bloom", "falcon", "phi", "starcoder2", "nemotron", "mpt")
_FOUR_BITS = {"mxfp4": 4.25, "nvfp4": 4.5}  # Bits per weight, including the scale factors.


class Parameters(NamedTuple):
    experts: int
    other_linear: int
    never_quantized: int


def _attention(config: ModelConfig) -> int:
    hidden, heads = config.needed("hidden"), config.needed("heads")
    if latent := config.count("kv_lora_rank"):
        rope, plain, value = map(config.needed, ("qk_rope_head_dim", "qk_nope_head_dim", "v_head_dim"))
        rank, queries = config.count("q_lora_rank"), heads * (plain + rope)
        keys_and_values = hidden * (latent + rope) + latent * heads * (plain + value)
        return (rank * (hidden + queries) if rank else hidden * queries) + keys_and_values + heads * value * hidden
    projections = (3 if config.get("attn_output_gate") else 2) * heads + 2 * (config.kv_heads or heads)
    return hidden * projections * (config.head_size or 0)


def _linear_attention(config: ModelConfig) -> int:
    keys, values = (
        config.needed(f"linear_num_{of}_heads") * config.needed(f"linear_{of}_head_dim") for of in ("key", "value")
    )
    return config.needed("hidden") * (2 * keys + 3 * values)


def count_parameters(config: ModelConfig) -> Parameters:
    if config.get("is_encoder_decoder") or config.get("hybrid_override_pattern"):
        raise InputError(f"{config.where}: the size of this kind of model can be found only from its weight files")
    hidden, main_layers = config.needed("hidden"), config.needed("layers")
    drafting = config.count("num_nextn_predict_layers") or 0  # Draft layers have their own embeddings.
    layers, linear = main_layers + drafting, main_layers - (config.attention_layers or 0)
    attention = (layers - linear) * _attention(config) + (linear and linear * _linear_attention(config))
    matrices = hidden * (2 if config.get("model_type") in _UNGATED else 3)
    ffn, experts = config.count("ffn") or 4 * hidden, config.experts or 0
    dense = (config.count("first_k_dense_replace") or 0) + len(config.get("mlp_only_layers", []))
    step = config.count("decoder_sparse_step") or config.count("interleave_moe_layer_step") or 1
    sparse = (layers - dense) // step if experts else 0
    expert = config.count("moe_intermediate_size") or ffn
    shared = config.count("shared_expert_intermediate_size") or (config.count("n_shared_experts") or 0) * expert
    tables = (1 if config.get("tie_word_embeddings", True) else 2) + 2 * drafting
    small = (2 * layers + 1) * hidden + sparse * experts * hidden + drafting * 2 * hidden * hidden
    return Parameters(
        experts=sparse * experts * expert * matrices,
        other_linear=attention
        + matrices * (sparse * shared + (layers - sparse) * (config.count("intermediate_size_mlp") or ffn)),
        never_quantized=tables * config.needed("vocab_size") * hidden + small,
    )


def _quantized_bits(config: ModelConfig) -> float:
    settings = config.quantization
    method = f"{settings.get('quant_method')} {settings.get('quant_algo')}".lower()
    stated = (settings.get(key) for key in ("bits", "num_bits", "w_bit"))
    implied = [
        *(bits for name, bits in _FOUR_BITS.items() if name in method),
        *(bits for bits in stated if type(bits) is int and bits > 0),
        *(bits for bits in (4, 8) if settings.get(f"load_in_{bits}bit") or f"fp{bits}" in method),
    ]
    if not implied:
        raise InputError(f"{config.where}: the size under this quantization can be found only from the weight files")
    return implied[0]


def weight_bytes(config: ModelConfig) -> tuple[float, float]:
    """Return the size in bytes of the experts' weights, and of all other weights.

    The quantization outranks the dtype, which can mislead: DeepSeek-R1 says bfloat16, but is FP8.
    """
    counted = count_parameters(config)
    plain = 32 if re.search("32", str(config.get("dtype") or config.get("torch_dtype"))) else 16
    bits = _quantized_bits(config) if config.quantization else plain
    other_bits = plain if config.quantization.get("quant_method") == "mxfp4" else bits
    return counted.experts * bits / 8, (counted.other_linear * other_bits + counted.never_quantized * plain) / 8
