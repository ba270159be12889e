"""Models written in plain JAX, with seeded weights that keep activations near 1."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Tree = Any


@dataclass(frozen=True)
class Model:
    title: str
    apply: Callable[..., Tree]  # Takes the weights, and then the inputs.
    weights: Tree
    inputs: tuple[Tree, ...]
    has_symbolic_batch: bool = False

    def export(
        self, bake_weights: bool, fix_batch: bool = False
    ) -> tuple[Callable[..., Tree], tuple[Tree, ...], str]:
        """The function, its arguments and its StableHLO. Baked weights are constants of it."""
        weights = () if bake_weights else (self.weights,)

        def function(*args: Tree) -> Tree:
            return self.apply(self.weights, *args) if bake_weights else self.apply(*args)

        like = self.inputs
        if self.has_symbolic_batch and not fix_batch:
            like = jax.export.symbolic_args_specs(like, "batch, ...")
        exported = jax.export.export(jax.jit(function, keep_unused=True))(*weights, *like)
        return function, (*weights, *self.inputs), exported.mlir_module()


class Draws:
    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def normal(self, *shape: int, scale: float = 1) -> Tree:
        return np.float32(scale) * self._random.standard_normal(shape, np.float32)

    def integers(self, limit: int, *shape: int) -> Tree:
        return self._random.integers(limit, size=shape, dtype=np.int32)

    def matrix(self, *shape: int) -> Tree:
        return self.normal(*shape, scale=np.prod(shape[:-1]) ** -0.5)

    def dense(self, *shape: int) -> Tree:
        return {"kernel": self.matrix(*shape), "bias": self.normal(shape[-1], scale=0.1)}

    def norm(self, size: int) -> Tree:
        return {"scale": 1 + self.normal(size, scale=0.1), "bias": self.normal(size, scale=0.1)}


def dense(weights: Tree, x: Tree) -> Tree:
    return x @ weights["kernel"] + weights["bias"]


def perceptron(layers: Tree, x: Tree) -> Tree:
    for layer in layers[:-1]:
        x = jax.nn.relu(dense(layer, x))
    return dense(layers[-1], x)


def mlp() -> Model:
    draw = Draws()
    layers = [draw.dense(*pair) for pair in itertools.pairwise([784, 1024, 1024, 10])]
    return Model("MLP, batch 32", perceptron, layers, (draw.normal(32, 784),))


def resnet() -> Model:
    draw = Draws()

    def unit(side: int, inputs: int, outputs: int) -> Tree:
        mean, spread = draw.normal(2, outputs, scale=0.1)
        statistics = {"mean": mean, "variance": 1 + spread**2}
        return (
            {"kernel": draw.matrix(side, side, inputs, outputs)} | draw.norm(outputs) | statistics
        )

    def convolve(w: Tree, x: Tree, stride: int = 1) -> Tree:
        y = jax.lax.conv_general_dilated(
            x, w["kernel"], (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        return (y - w["mean"]) * (jax.lax.rsqrt(w["variance"] + 1e-5) * w["scale"]) + w["bias"]

    def apply(w: Tree, x: Tree) -> Tree:
        x = jax.nn.relu(convolve(w["stem"], x, 2))
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        for first, second, *projection in w["blocks"]:
            y = convolve(second, jax.nn.relu(convolve(first, x, 2 if projection else 1)))
            x = jax.nn.relu(y + (convolve(projection[0], x, 2) if projection else x))
        return dense(w["head"], x.mean((1, 2)))

    blocks = [
        [unit(3, a, b), unit(3, b, b), *([unit(1, a, b)] if a != b else [])]
        for a, b in itertools.pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512])
    ]
    weights = {"stem": unit(7, 3, 64), "blocks": blocks, "head": draw.dense(512, 1000)}
    return Model("ResNet-18", apply, weights, (draw.normal(1, 224, 224, 3),))


def transformer() -> Model:
    draw = Draws()
    tokens, width, heads = 128, 256, 4

    def layer_norm(w: Tree, x: Tree) -> Tree:
        centred = x - x.mean(-1, keepdims=True)
        return centred * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * w["scale"] + w["bias"]

    def attend(w: Tree, x: Tree) -> Tree:
        q, k, v = (dense(w[name], x).reshape(*x.shape[:2], heads, -1) for name in "qkv")
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / (width // heads) ** 0.5
        shares = jax.nn.softmax(jnp.where(jnp.tri(tokens, dtype=bool), scores, -1e9))
        return dense(w["out"], jnp.einsum("bhqk,bkhd->bqhd", shares, v).reshape(x.shape))

    def apply(w: Tree, ids: Tree) -> Tree:
        x = jnp.asarray(w["words"])[ids] + w["positions"]
        for layer in w["layers"]:
            x += attend(layer, layer_norm(layer["before"], x))
            hidden = dense(layer["up"], layer_norm(layer["between"], x))
            x += dense(layer["down"], jax.nn.gelu(hidden))
        return layer_norm(w["last"], x)

    layers = [
        {name: draw.dense(width, width) for name in ("q", "k", "v", "out")}
        | {"up": draw.dense(width, 4 * width), "down": draw.dense(4 * width, width)}
        | {"before": draw.norm(width), "between": draw.norm(width)}
        for _ in range(4)
    ]
    weights = {
        "words": draw.normal(1000, width),
        "positions": draw.normal(tokens, width),
        "layers": layers,
        "last": draw.norm(width),
    }
    return Model("transformer, batch 2", apply, weights, (draw.integers(1000, 2, tokens),), True)


def rnn() -> Model:
    draw = Draws()
    steps, batch, features, width = 100, 8, 128, 256

    def apply(w: Tree, xs: Tree) -> Tree:
        def step(state: Tree, x: Tree) -> Tree:
            h, c = state
            i, f, g, o = jnp.split(dense(w["input"], x) + h @ w["recurrent"], 4, axis=-1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        return jax.lax.scan(step, (jnp.zeros((batch, width)),) * 2, xs)[1]

    weights = {"input": draw.dense(features, 4 * width), "recurrent": draw.matrix(width, 4 * width)}
    return Model("LSTM by scan, batch 8", apply, weights, (draw.normal(steps, batch, features),))


def training_step() -> Model:
    draw = Draws()

    def loss(layers: Tree, x: Tree, labels: Tree) -> Tree:
        chances = jax.nn.log_softmax(perceptron(layers, x))
        return -jnp.take_along_axis(chances, labels[:, None], axis=-1).mean()

    def apply(layers: Tree, x: Tree, labels: Tree) -> Tree:
        value, slopes = jax.value_and_grad(loss)(layers, x, labels)
        return value, jax.tree.map(lambda w, slope: w - 0.1 * slope, layers, slopes)

    layers = [draw.dense(*pair) for pair in itertools.pairwise([784, 512, 512, 10])]
    inputs = draw.normal(128, 784), draw.integers(10, 128)
    return Model("training step, batch 128", apply, layers, inputs)


MODELS = {x.__name__: x for x in (mlp, resnet, transformer, rnn, training_step)}
