"""Blocks of transformers and recurrent networks, over [batch, positions, features]."""

import numpy as np

from bench.cliffs.images import MOST_PRODUCTS, Block, chain, convolve
from bench.cliffs.net import Net, Tensor


def linear(net: Net, x: Tensor, outputs: int) -> Tensor:
    product = net("MatMul", x, net.weights(x.shape[-1], outputs, terms=x.shape[-1]))
    return net("Add", product, net.weights(outputs))


def feed_forward(net: Net, x: Tensor) -> Tensor | None:
    width = x.shape[-1]
    if 8 * x.size * width > MOST_PRODUCTS:
        return None
    y = linear(net, x, 4 * width)
    if net.pick(True, False):
        gate, y = net.results("Split", 2, y, axis=-1, num_outputs=2)
        y = net("Mul", y, net("Mul", gate, net("Sigmoid", gate)))
    else:
        y = net(net.pick("Gelu", "Relu"), y)
    return net("Add", x, linear(net, y, width))


def attention(net: Net, x: Tensor) -> Tensor | None:
    width, size = x.shape[-1], net.pick(16, 32, 64)
    if width % size or x.size * (4 * width + 2 * x.shape[1]) > MOST_PRODUCTS:
        return None

    def heads(*order: int) -> Tensor:
        apart = net("Reshape", linear(net, x, width), [0, 0, width // size, size])
        return net("Transpose", apart, perm=order)

    scores = net("Mul", net("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1)), size**-0.5)
    mixed = net("MatMul", net("Softmax", scores, axis=-1), heads(0, 2, 1, 3))
    joined = net("Reshape", net("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width])
    return net("Add", x, linear(net, joined, width))


def norm(net: Net, x: Tensor) -> Tensor:
    if net.pick(True, False):
        return net("LayerNormalization", x, np.ones(x.shape[-1]), net.weights(x.shape[-1]))
    square = net("ReduceMean", net("Pow", x, 2.0), [-1])
    return net("Div", x, net("Sqrt", net("Add", square, 1e-6)))


def recurrent(net: Net, x: Tensor) -> Tensor | None:
    op, gates = net.pick(("LSTM", 4), ("GRU", 3))
    hidden, ways = net.pick(32, 64, 128, 256), net.pick(1, 2)
    if x.size // x.shape[-1] * ways * gates * hidden * (hidden + x.shape[-1]) > MOST_PRODUCTS:
        return None
    weights = [net.weights(ways, gates * hidden, n, terms=n) for n in (x.shape[-1], hidden)]
    options = {"direction": ("forward", "bidirectional")[ways - 1], "hidden_size": hidden}
    options |= {"linear_before_reset": 1} if op == "GRU" else {}
    y = net(op, net("Transpose", x, perm=[1, 0, 2]), *weights, **options)
    return net("Reshape", net("Transpose", y, perm=[2, 0, 1, 3]), [0, 0, ways * hidden])


def local_mixing(net: Net, x: Tensor) -> Tensor:
    signal = net("Transpose", x, perm=[0, 2, 1])
    y = convolve(net, signal, x.shape[-1], net.pick(3, 15, 31), groups=x.shape[-1])
    return net("Transpose", y, perm=[0, 2, 1])


def over_positions(net: Net, x: Tensor) -> Tensor:
    op = net.pick("CumSum", "Softmax", "ReduceMean", "ReduceMax")
    if op == "Softmax":
        return net("Mul", x, net(op, x, axis=1))
    return net("Tanh", net(op, x, 1)) if op == "CumSum" else net("Sub", x, net(op, x, [1]))


def rotation(net: Net, x: Tensor) -> Tensor:
    low, high = net.results("Split", 2, x, axis=-1, num_outputs=2)
    turned = net("Concat", net("Neg", high), low, axis=-1)
    return net("Add", net("Mul", x, net("Cos", x)), net("Mul", turned, net.weights(x.shape[-1])))


def head(net: Net, x: Tensor) -> Tensor:
    op = net.pick("none", "none", "ReduceMean", "LogSoftmax", "TopK", "ArgMax")
    if op in ("none", "ReduceMean"):
        return x if op == "none" else net("LpNormalization", net(op, x, [1], keepdims=0))
    logits = linear(net, x, net.pick(32, 1000, min(8000, 2_000_000 * x.shape[-1] // x.size)))
    return net.results(op, 2, logits, [5])[0] if op == "TopK" else net(op, logits, axis=-1)


BLOCKS: tuple[Block, ...] = (
    *(feed_forward, feed_forward, attention, attention, norm, norm),
    *(recurrent, local_mixing, over_positions, rotation),
)


def network(net: Net) -> bytes:
    rows = net.pick((1, 1), (1, 16), (1, 128), (1, 500), (1, 2000), (8, 64), (32, 20), (4, 256))
    width = net.pick(32, 64, 128, 192, 256, 384, 768)
    open_axes = net.pick((), (0, 1))
    if net.pick(True, False):
        tokens = net.input(net.random.integers(5000, size=rows), open_axes)
        x = net("Gather", net.weights(5000, width), tokens)
    else:
        x = net.input(net.noise(*rows, width), open_axes)
    return net.finish(head(net, chain(net, x, BLOCKS)))
