"""Derives the facts that sizing needs from a model's config and weight files."""

from contextlib import suppress

from benchwatch.model.errors import InputError
from benchwatch.model.fields import Record
from benchwatch.sizing.config import ModelConfig
from benchwatch.sizing.parameters import weight_bytes
from benchwatch.sizing.sources import Source
from benchwatch.sizing.weight_files import one_copy, why_incomplete

MIB = 2**20
_CACHE_BYTES = 2


class ModelFacts(Record):
    model: str
    source: str
    weights_mib: float
    weights_from: str
    moe: bool
    experts: int | None
    expert_share: float | None
    """The fraction of the weights that belongs to the experts."""
    kv_heads: int | None
    ffn_width: int | None
    context: int | None
    quantization_block: int | None
    kv_bytes_per_token: int | None
    has_latent_cache: bool
    """Whether the KV cache is latent, as DeepSeek's is. Every GPU of a tensor-parallel worker then holds all of it."""
    also_plain_tp: bool
    """Whether to try plain tensor parallelism although the model is a mixture of experts."""


def _kv_bytes_per_token(config: ModelConfig) -> int | None:
    if latent := config.count("kv_lora_rank"):
        width = latent + (config.count("qk_rope_head_dim") or 0)
    else:
        width = 2 * (config.kv_heads or 0) * (config.head_size or 0)
    return width * (config.attention_layers or 0) * _CACHE_BYTES or None


def facts_of(source: Source) -> ModelFacts:
    config, files, expert_share = source.config, one_copy(source.sizes), None
    why_not = why_incomplete(files) if files else "there are no weight files"
    if why_not:
        size, origin = sum(weight_bytes(config)), f"counted from config.json, since {why_not}"
    else:
        size, origin = sum(files.values()), f"{len(files)} weight file{'s' * (len(files) > 1)}"
    with suppress(InputError):
        expert_share = (counted := weight_bytes(config))[0] / sum(counted)
    return ModelFacts(
        model=source.name,
        source=source.description,
        weights_mib=size / MIB,
        weights_from=origin,
        moe=config.experts is not None,
        experts=config.experts,
        expert_share=expert_share if config.experts else None,
        kv_heads=config.kv_heads,
        ffn_width=config.count("ffn"),
        context=config.count("context"),
        quantization_block=config.quantization_block,
        kv_bytes_per_token=_kv_bytes_per_token(config),
        has_latent_cache=config.count("kv_lora_rank") is not None,
        also_plain_tp=config.get("model_type") == "qwen3_moe",
    )
