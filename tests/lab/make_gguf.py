"""Writes tiny.gguf and tokenizer/ here: SmolLM2's vocabulary over two small random layers, for llama-server.

It needs the packages gguf and huggingface_hub, and downloads the tokenizer.
"""

import json
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

WIDTH, FFN, LAYERS, HEADS = 64, 128, 2, 2
NORMAL, CONTROL = 1, 3


def download(name):
    return json.loads(
        Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name, local_dir="tokenizer")).read_text()
    )


tokenizer, settings = download("tokenizer.json"), download("tokenizer_config.json")
vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["id"] for token in tokenizer["added_tokens"]}

writer = gguf.GGUFWriter("tiny.gguf", "llama")
writer.add_context_length(8192)
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(FFN)
writer.add_block_count(LAYERS)
writer.add_head_count(HEADS)
writer.add_head_count_kv(HEADS)
writer.add_rope_dimension_count(WIDTH // HEADS)
writer.add_layer_norm_rms_eps(1e-5)
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(vocabulary)
writer.add_token_types([CONTROL if index in special else NORMAL for index in range(len(vocabulary))])
writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
writer.add_bos_token_id(1)
writer.add_eos_token_id(2)
writer.add_add_bos_token(False)
writer.add_chat_template(settings["chat_template"])

layer = {
    **dict.fromkeys(("attn_norm", "ffn_norm"), (WIDTH,)),
    **dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (WIDTH, WIDTH)),
    **dict.fromkeys(("ffn_gate", "ffn_up"), (FFN, WIDTH)),
    "ffn_down": (WIDTH, FFN),
}
shapes = {"token_embd": (len(vocabulary), WIDTH), "output": (len(vocabulary), WIDTH), "output_norm": (WIDTH,)}
shapes |= {f"blk.{index}.{name}": shape for index in range(LAYERS) for name, shape in layer.items()}
random = np.random.default_rng(0)
for name, shape in shapes.items():
    tensor = np.ones(shape, "f4") if len(shape) == 1 else random.normal(0, 0.5, shape).astype("f2")
    if name == "output":  # Only whole ASCII words can win, so that every token is valid text.
        tensor[[not (token[0] == "\u0120" and token[1:].isascii() and token[1:].isalpha()) for token in vocabulary]] = 0
    writer.add_tensor(f"{name}.weight", tensor)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
