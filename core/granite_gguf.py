"""Convert the safetensors of ibm-granite/granite-4.0-350m to a Q8_0 GGUF file, without torch."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

SOURCES = ("config.json", "tokenizer.json", "chat_template.jinja", "model.safetensors")


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    if set(config["layer_types"]) != {"attention"} or config["num_local_experts"]:
        raise ValueError(f"{source} is not a dense attention model")
    writer = gguf.GGUFWriter(target, "granite")
    _describe(writer, config)
    _add_tokenizer(writer, config, source)
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in _tensors(config, source):
        if tensor.ndim == 1:
            writer.add_tensor(f"{name}.weight", tensor)
        else:
            writer.add_tensor(f"{name}.weight", gguf.quantize(np.ascontiguousarray(tensor), q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_name("granite-4.0-350m")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    tokens = {id: (text, gguf.TokenType.NORMAL) for text, id in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list([tokens[id][0] for id in range(config["vocab_size"])])
    writer.add_token_types([tokens[id][1] for id in range(config["vocab_size"])])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template((source / "chat_template.jinja").read_text(encoding="utf-8"))


def _tensors(config: dict[str, Any], source: Path) -> Iterator[tuple[str, np.ndarray]]:
    raw = np.memmap(source / "model.safetensors", dtype=np.uint8, mode="r")
    start = 8 + struct.unpack("<Q", raw[:8].tobytes())[0]
    index = json.loads(raw[8:start].tobytes())

    def load(name: str) -> np.ndarray:
        """A bfloat16 is the upper half of a float32."""
        entry = index[f"model.{name}.weight"]
        first, last = entry["data_offsets"]
        bits = np.array(raw[start + first : start + last]).view(np.uint16).astype(np.uint32) << 16
        return bits.view(np.float32).reshape(entry["shape"])

    yield "token_embd", load("embed_tokens")
    yield "output_norm", load("norm")
    for layer in range(config["num_hidden_layers"]):
        old, new = f"layers.{layer}.", f"blk.{layer}."
        gate, up = np.split(load(old + "shared_mlp.input_linear"), 2)
        yield new + "attn_norm", load(old + "input_layernorm")
        yield new + "attn_q", _interleave(load(old + "self_attn.q_proj"), config["num_attention_heads"])
        yield new + "attn_k", _interleave(load(old + "self_attn.k_proj"), config["num_key_value_heads"])
        yield new + "attn_v", load(old + "self_attn.v_proj")
        yield new + "attn_output", load(old + "self_attn.o_proj")
        yield new + "ffn_norm", load(old + "post_attention_layernorm")
        yield new + "ffn_gate", gate
        yield new + "ffn_up", up
        yield new + "ffn_down", load(old + "shared_mlp.output_linear")


def _interleave(weights: np.ndarray, heads: int) -> np.ndarray:
    """Rotary halves become adjacent pairs, as llama.cpp expects."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
