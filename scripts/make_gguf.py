#!/usr/bin/env python3
"""Convert a SmolLM2 checkpoint from Hugging Face to a Q8_0 GGUF file for llama-server.

    pip install gguf numpy huggingface_hub
    python3 scripts/make_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct smol-135m.gguf [CONTEXT]

CONTEXT overrides the trained window recorded in the file, so that a server accepts
long prompts. Past the trained window the answers are noise but the cache counts are real.
"""

from __future__ import annotations

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray


def tensors(path: str) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield the bfloat16 tensors of a safetensors file as float32."""
    raw = np.memmap(path, mode="r")
    (header_len,) = struct.unpack("<Q", raw[:8].tobytes())
    header = json.loads(raw[8 : 8 + header_len].tobytes())
    header.pop("__metadata__", None)
    for name, info in header.items():
        if info["dtype"] != "BF16":
            sys.exit(f"{name}: expected BF16, found {info['dtype']}")
        start, end = (8 + header_len + offset for offset in info["data_offsets"])
        bits = raw[start:end].view(np.uint16).astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(info["shape"])


def interleave_rope(weight: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Reorder each head's rows from split halves to the adjacent pairs that GGUF expects."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def main(repo: str, output: str, context: str | None = None) -> None:
    def load(name: str) -> dict[str, Any]:
        return dict(json.loads(Path(hf_hub_download(repo, name)).read_bytes()))

    config, tokenizer = load("config.json"), load("tokenizer.json")
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]

    out = gguf.GGUFWriter(output, "llama")
    out.add_name(repo.split("/")[-1])
    out.add_context_length(int(context or config["max_position_embeddings"]))
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_head_count(heads)
    out.add_head_count_kv(kv_heads)
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(config["hidden_size"] // heads)

    vocab = tokenizer["model"]["vocab"]
    control = {token["id"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(sorted(vocab, key=vocab.get))
    out.add_token_types([kinds.CONTROL if i in control else kinds.NORMAL for i in range(len(vocab))])
    out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(load("tokenizer_config.json")["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    # llama.cpp builds without AVX, such as conda-forge's, run Q8_0 faster than Q4_0.
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, weight in tensors(hf_hub_download(repo, "model.safetensors")):
        if name.endswith("q_proj.weight"):
            weight = interleave_rope(weight, heads)
        if name.endswith("k_proj.weight"):
            weight = interleave_rope(weight, kv_heads)
        target = names.get_name(name, try_suffixes=(".weight",))
        if target is None:
            sys.exit(f"{name}: not a tensor of the Llama architecture")
        if weight.ndim == 2:
            out.add_tensor(target, gguf.quants.quantize(weight, q8), raw_dtype=q8)
        else:
            out.add_tensor(target, weight)

    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
