"""Blocks of convolutional networks, over signals, images and volumes."""

import math
from collections.abc import Callable

import numpy as np

from bench.cliffs.net import Net, Tensor

# A block gives None where it doesn't fit its input.
Block = Callable[[Net, Tensor], Tensor | None]
MOST_PRODUCTS = 1.5e9
MOST_ELEMENTS = 4_000_000


def activation(net: Net, x: Tensor) -> Tensor:
    name = net.pick(
        *("Relu", "Relu", "Relu", "LeakyRelu", "Sigmoid", "Tanh", "Gelu", "HardSwish", "Elu"),
        *("Mish", "Softplus", "Selu", "SiLU", "ReLU6", "PRelu", "Snake"),
    )
    if name == "SiLU":
        return net("Mul", x, net("Sigmoid", x))
    if name == "ReLU6":
        return net("Clip", x, 0.0, 6.0)
    if name == "PRelu":
        return net(name, x, net.weights(x.shape[1], *[1] * (len(x.shape) - 2), terms=9))
    if name == "Snake":
        return net("Add", x, net("Pow", net("Sin", x), 2.0))
    return net(name, x)


def convolve(
    net: Net, x: Tensor, outputs: int, side: int, stride: int = 1, groups: int = 1, gap: int = 1
) -> Tensor:
    rank, channels = len(x.shape) - 2, x.shape[1] // groups
    weights = net.weights(outputs, channels, *[side] * rank, terms=channels * side**rank)
    window = {"strides": [stride] * rank, "dilations": [gap] * rank, "group": groups}
    return net(
        "Conv", x, weights, net.weights(outputs), pads=[side // 2 * gap] * 2 * rank, **window
    )


def convolution(net: Net, x: Tensor) -> Tensor | None:
    rank, channels = len(x.shape) - 2, x.shape[1]
    outputs = net.pick(1, 3, 8, 16, 24, 32, 48, 64, 96, 128, 256, channels, channels, 2 * channels)
    side = net.pick(1, 1, 3, 3, 3, 5, 7) if rank < 3 else net.pick(1, 3)
    groups = math.gcd(channels, outputs, net.pick(1, 1, 1, 2, 4, 8, 32))
    results = x.size // channels * outputs
    if results * side**rank * channels / groups > MOST_PRODUCTS or results > MOST_ELEMENTS:
        return None
    stride, gap = net.pick((1, 1), (1, 1), (1, 1), (2, 1), (2, 1), (1, 2), (1, 6))
    return activation(net, convolve(net, x, outputs, side, stride, groups, gap))


def depthwise(net: Net, x: Tensor) -> Tensor:
    side = net.pick(*{3: (3, 7, 15, 31), 4: (3, 3, 5, 7, 13), 5: (3,)}[len(x.shape)])
    return activation(net, convolve(net, x, x.shape[1], side, net.pick(1, 1, 2), x.shape[1]))


def transposed(net: Net, x: Tensor) -> Tensor | None:
    rank, channels = len(x.shape) - 2, x.shape[1]
    side, stride = net.pick((2, 2), (3, 2), (4, 2), *[(16, 8), (8, 4)] * (rank == 1))
    outputs = net.pick(1, 3, max(channels // 2, 1), channels)
    groups = math.gcd(channels, outputs, net.pick(1, 1, 1, 2, channels))
    if x.size // channels * outputs * stride**rank > MOST_ELEMENTS:
        return None
    if x.size * outputs * side**rank / groups > MOST_PRODUCTS:
        return None
    weights = net.weights(channels, outputs // groups, *[side] * rank, terms=channels // groups)
    window = {"strides": [stride] * rank, "pads": [(side - stride) // 2] * 2 * rank}
    return net("ConvTranspose", x, weights, group=groups, **window)


def pool(net: Net, x: Tensor) -> Tensor | None:
    rank = len(x.shape) - 2
    side, stride = net.pick((2, 2), (2, 2), (3, 2), (3, 1), (5, 1), (4, 4), (13, 1))
    if side > min(x.shape[2:]) or side**rank > 200:
        return None
    window = {"kernel_shape": [side] * rank, "strides": [stride] * rank}
    pads = [side // 2 * (side % 2)] * 2 * rank
    return net(net.pick("MaxPool", "AveragePool"), x, pads=pads, **window)


def resize(net: Net, x: Tensor) -> Tensor | None:
    rank, scale = len(x.shape) - 2, net.pick(0.5, 1.5, 2.0, 2.0, 2.0, 4.0)
    if x.size * scale**rank > MOST_ELEMENTS or min(x.shape[2:]) < 4:
        return None
    mode = net.pick("nearest", "nearest", "linear", "linear", *["cubic"] * (rank == 2))
    corners = "asymmetric" if mode == "nearest" else net.pick("half_pixel", "align_corners")
    how = {"mode": mode, "coordinate_transformation_mode": corners, "nearest_mode": "floor"}
    return net("Resize", x, None, [1.0, 1.0] + [scale] * rank, **how)


def normalisation(net: Net, x: Tensor) -> Tensor:
    rank, channels = len(x.shape), x.shape[1]
    affine = np.ones(channels), net.weights(channels)
    kind = net.pick("batch", "instance", "group", "group", "layer", "response")
    if kind == "batch":
        return net("BatchNormalization", x, *affine, net.weights(channels), np.ones(channels))
    if kind == "instance":
        return net("InstanceNormalization", x, *affine)
    if kind == "group":
        # As PyTorch exports it.
        groups = math.gcd(channels, net.pick(8, 32))
        rows = net("Reshape", x, [0, groups, -1])
        y = net("InstanceNormalization", rows, np.ones(groups), np.zeros(groups))
        y = net.with_type_of(net("Reshape", y, net("Shape", x)), x)
        return activation(net, net("Mul", y, net.weights(channels, *[1] * (rank - 2))))
    if kind == "response" and rank == 4:
        return net("LRN", x, size=5)
    y = net("LayerNormalization", net("Transpose", x, perm=[0, *range(2, rank), 1]), *affine)
    return net("Transpose", y, perm=[0, rank - 1, *range(1, rank - 1)])


def excitation(net: Net, x: Tensor) -> Tensor:
    squeezed = convolve(net, net("GlobalAveragePool", x), max(x.shape[1] // 4, 1), 1)
    return net("Mul", x, net("Sigmoid", convolve(net, net("Relu", squeezed), x.shape[1], 1)))


def spatial_attention(net: Net, x: Tensor) -> Tensor:
    both = net("Concat", net("ReduceMean", x, [1]), net("ReduceMax", x, [1]), axis=1)
    return net("Mul", x, net("Sigmoid", convolve(net, both, 1, 3)))


def branch(net: Net, x: Tensor) -> Tensor | None:
    channels = x.shape[1]
    if x.size * channels * 3 ** (len(x.shape) - 2) > MOST_PRODUCTS or 2 * x.size > MOST_ELEMENTS:
        return None
    y = activation(net, convolve(net, x, channels, 3))
    return net("Add", x, y) if net.pick(True, False) else net("Concat", x, y, axis=1)


def shuffle(net: Net, x: Tensor) -> Tensor | None:
    if len(x.shape) != 4:
        return None
    _, channels, height, width = x.shape
    if channels % 4 == 0 and net.pick(True, False):
        return net("DepthToSpace", x, blocksize=2, mode=net.pick("DCR", "CRD"))
    if height % 2 == width % 2 == 0:
        return net("SpaceToDepth", x, blocksize=2)
    return None


def padding(net: Net, x: Tensor) -> Tensor | None:
    if min(x.shape[2:]) < 4:
        return None
    amounts = [0, 0] + [net.pick(1, 3)] * (len(x.shape) - 2)
    return net("Pad", x, amounts * 2, mode=net.pick("constant", "reflect", "edge"))


def warp(net: Net, x: Tensor) -> Tensor | None:
    if len(x.shape) != 4:
        return None
    flow = net("Transpose", net("Tanh", convolve(net, x, 2, 1)), perm=[0, 2, 3, 1])
    return net("GridSample", x, flow)


def head(net: Net, x: Tensor) -> Tensor:
    kind = net.pick("none", "none", "classes", "softmax", "labels", "channels last")
    if kind == "classes":
        pooled = net("Flatten", net("GlobalAveragePool", x))
        return net("Gemm", pooled, net.weights(1000, x.shape[1], terms=x.shape[1]), transB=1)
    if kind == "channels last":
        return net("Transpose", x, perm=[0, *range(2, len(x.shape)), 1])
    return x if kind == "none" else net("Softmax" if kind == "softmax" else "ArgMax", x, axis=1)


BLOCKS: tuple[Block, ...] = (
    *(convolution,) * 5,
    *(depthwise, depthwise, branch, branch, pool, pool, normalisation, normalisation, resize),
    *(transposed, excitation, spatial_attention, shuffle, padding, warp),
)


def chain(net: Net, x: Tensor, blocks: tuple[Block, ...]) -> Tensor:
    for _ in range(net.pick(2, 3, 4, 5)):
        block = net.pick(*blocks)
        if y := block(net, x):
            net.blocks.append(block.__name__)
            x = y
    return x if net.blocks else activation(net, x)


def network(net: Net) -> bytes:
    shape = net.pick(
        *((3, 224, 224), (3, 360, 640), (1, 512, 512), (16, 128, 128), (32, 112, 112)),
        *((64, 56, 56), (96, 40, 40), (128, 28, 28), (256, 14, 14), (512, 7, 7), (24, 48, 320)),
        *((1, 48000), (32, 8000), (80, 1500), (256, 400), (1, 48, 48, 48), (32, 8, 28, 28)),
    )
    open_axes = net.pick((), (), (), (0,), (0, *range(2, len(shape) + 1)))
    x = net.input(net.noise(net.pick(1, 1, 1, 2, 4), *shape), open_axes)
    return net.finish(head(net, chain(net, x, BLOCKS)))
