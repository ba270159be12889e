"""Continues some tokens with a Llama from a Hugging Face folder: llama.py FOLDER COUNT TOKEN...

Its axes are "b" for the batch, "s" along the text, "d" for the features, "h" for the heads and "hd"
within one. The attributes have PyTorch's names, so `ingot.testing.check_model` can walk them.
This is a lesson in porting. For text, use `ingot generate`.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ingot
from ingot import nn
from ingot.nn import Array, Shape, WeightStore


class Config:
    def __init__(self, folder: Path) -> None:
        given = json.loads((folder / "config.json").read_bytes())
        rope = given.get("rope_parameters", given)
        kind = (
            given["model_type"],
            given.get("hidden_act", "silu"),
            rope.get("rope_type", "default"),
        )
        if kind != ("llama", "silu", "default") or given.get("rope_scaling"):
            raise ingot.UserError("the model is not a Llama with SiLU and plain rotary embeddings")
        heads = given["num_attention_heads"]
        self.shared_heads: int = given.get("num_key_value_heads", heads)
        self.head_size: int = given.get("head_dim", given["hidden_size"] // heads)
        self.epsilon: float = given["rms_norm_eps"]
        self.rotary_base: float = rope.get("rope_theta", 10000)


class Cache(NamedTuple):
    """One layer's keys and values of the text so far."""

    keys: Array
    values: Array
    filled: int | nn.Size


class Attention:
    def __init__(self, store: WeightStore, config: Config) -> None:
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (
            nn.Linear(store[f"{name}_proj"]) for name in "qkvo"
        )
        self.rotary = nn.Rotary(config.head_size, config.rotary_base)
        self.head_size = config.head_size

    def __call__(self, x: Array, cache: Cache | None = None) -> Array:
        x = x.tagged("b", "s", "d")
        queries, keys, values = (
            project(x).split("d", h=-1, hd=self.head_size)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        positions = nn.arange(x.shape["s"], "s", first=cache.filled if cache else 0)
        queries, keys = self.rotary(queries, positions), self.rotary(keys, positions)
        if cache:
            keys = nn.append(cache.keys, cache.filled, keys)
            values = nn.append(cache.values, cache.filled, values)
        return self.o_proj(nn.attention(queries, keys, values, is_causal=True).merge(d=("h", "hd")))


class Mlp:
    def __init__(self, store: WeightStore) -> None:
        self.gate_proj, self.up_proj, self.down_proj = (
            nn.Linear(store[f"{name}_proj"]) for name in ("gate", "up", "down")
        )
        self.act_fn = nn.silu

    def __call__(self, x: Array) -> Array:
        return self.down_proj(self.act_fn(self.gate_proj(x)) * self.up_proj(x))


class Layer:
    def __init__(self, store: WeightStore, config: Config) -> None:
        self.input_layernorm = nn.RmsNorm(store["input_layernorm"], epsilon=config.epsilon)
        self.self_attn = Attention(store["self_attn"], config)
        self.post_attention_layernorm = nn.RmsNorm(
            store["post_attention_layernorm"], epsilon=config.epsilon
        )
        self.mlp = Mlp(store["mlp"])

    def __call__(self, x: Array, cache: Cache | None = None) -> Array:
        x += self.self_attn(self.input_layernorm(x), cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class Embedding(nn.Embedding):
    def __call__(self, tokens: Array) -> Array:
        return super().__call__(tokens.tagged("b", "s")).astype("float32")


class Decoder:
    def __init__(self, store: WeightStore, config: Config) -> None:
        self.embed_tokens = Embedding(store["embed_tokens"])
        self.layers = [Layer(part, config) for part in store["layers"]]
        self.norm = nn.RmsNorm(store["norm"], epsilon=config.epsilon)

    def __call__(self, tokens: Array, caches: Sequence[Cache] = ()) -> Array:
        x = self.embed_tokens(tokens)
        for i, layer in enumerate(self.layers):
            x = layer(x, caches[i] if caches else None)
        return self.norm(x)


class Llama:
    def __init__(self, store: WeightStore, config: Config) -> None:
        self.model = Decoder(store["model"], config)
        self.lm_head = nn.Linear(store["lm_head" if "lm_head" in store else "model.embed_tokens"])

    def __call__(self, tokens: Array) -> Array:
        return self.lm_head(self.model(tokens))


def generate(folder: Path, count: int, prompt: Sequence[int]) -> Iterator[int]:
    """The likeliest tokens after these."""
    config, weights = Config(folder), WeightStore(folder)
    llama = Llama(weights, config)

    def step(tokens: Array, filled: Array, caches: list[tuple[Array, Array]]) -> Array:
        size = filled.to_size()
        x = llama.model(tokens, [Cache(*pair, size) for pair in caches])
        return llama.lm_head(x[:, -1]).argmax(-1)

    cache = Shape("float32", b=1, h=config.shared_heads, s="capacity", hd=config.head_size)
    shapes = [(cache, cache)] * len(llama.model.layers)
    model = nn.Platform().compile(step, Shape("int64", b=1, s="count"), 0, shapes).bind(weights)
    sizes = (2, 1, config.shared_heads, len(prompt) + count, config.head_size)
    caches = [np.zeros(sizes, "float32") for _ in shapes]
    filled, unread = 0, list(prompt)
    for _ in range(count):
        token = int(model(np.array([unread]), filled, caches)[0])
        filled, unread = filled + len(unread), [token]
        yield token


if __name__ == "__main__":
    print(*generate(Path(sys.argv[1]), int(sys.argv[2]), [int(x) for x in sys.argv[3:]]))
