"""Writes models as GGUF files, with the `gguf` package."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from ingot import nn

Weights = Iterable[tuple[str, NDArray[Any]]]
_FAMILIES = {"mistral": "llama", "gemma3_text": "gemma3"}


def weights_in(folder: Path) -> Weights:
    store = nn.WeightStore(folder)
    return ((name, store.tensor(name).astype(np.float32)) for name in store.names())


def _add_settings(writer: Any, config: dict[str, Any]) -> None:
    heads = config.get("n_head") or config["num_attention_heads"]
    width = config.get("n_embd") or config["hidden_size"]
    writer.add_block_count(config.get("n_layer") or config["num_hidden_layers"])
    writer.add_context_length(config.get("n_positions") or config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(config.get("intermediate_size", 4 * width))
    writer.add_head_count(heads)
    if writer.arch == "gpt2":
        writer.add_layer_norm_eps(config["layer_norm_epsilon"])
        return
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config.get("head_dim") or width // heads)
    writer.add_value_length(config.get("head_dim") or width // heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    rope = config.get("rope_parameters", config)
    rope = rope.get("full_attention", rope)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope.get("rope_type") == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    if writer.arch in ("gemma3", "phi3"):
        writer.add_sliding_window(config["sliding_window"])
    if cap := config.get("final_logit_softcapping"):
        writer.add_final_logit_softcapping(cap)


def _add_vocabulary(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    """It is split as SmolLM's is."""
    words = json.loads((folder / "tokenizer.json").read_bytes())
    special = {x["id"] for x in words["added_tokens"]}
    vocabulary = sorted(words["model"]["vocab"], key=words["model"]["vocab"].get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types([3 if i in special else 1 for i in range(len(vocabulary))])
    merges = words["model"]["merges"]
    writer.add_token_merges([x if isinstance(x, str) else " ".join(x) for x in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if (template := folder / "chat_template.jinja").exists():
        writer.add_chat_template(template.read_text())


def _as_stored(family: str, config: dict[str, Any], name: str, x: NDArray[Any]) -> NDArray[Any]:
    layer = name.split(".")[-2]
    if family == "llama" and layer in ("q_proj", "k_proj"):
        # Its rotary pairs are neighbours.
        heads = config["num_attention_heads" if layer == "q_proj" else "num_key_value_heads"]
        return x.reshape(heads, 2, -1, *x.shape[1:]).swapaxes(1, 2).reshape(x.shape)
    if family == "gemma3" and layer.endswith("norm"):
        return np.asarray(x + 1)
    return np.ascontiguousarray(x.T) if family == "gpt2" and layer.startswith("c_") else x


def finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(
    folder: Path, path: Path, kind: str, weights: Weights | None = None, **changes: Any
) -> None:
    """The model in a folder, or another with its tokenizer. `kind` is the type of the matrices."""
    config = json.loads((folder / "config.json").read_bytes()) | changes
    family = _FAMILIES.get(config["model_type"], config["model_type"])
    writer = gguf.GGUFWriter(path, family)
    _add_settings(writer, config)
    _add_vocabulary(writer, folder, config)
    [architecture] = [k for k, x in gguf.MODEL_ARCH_NAMES.items() if x == family]
    names = gguf.get_tensor_name_map(
        architecture, config.get("n_layer") or config["num_hidden_layers"]
    )
    for name, x in weights or weights_in(folder):
        stored = gguf.GGMLQuantizationType["F32" if x.ndim == 1 else kind]
        elements = gguf.quantize(_as_stored(family, config, name, x), stored)
        writer.add_tensor(names.get_name(name, [".weight", ".bias"]), elements, raw_dtype=stored)
    finish(writer)
