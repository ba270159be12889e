"""What comes before and after networks: tables of features, graphs, points and detections."""

import numpy as np

from bench.cliffs.images import Block, activation, chain
from bench.cliffs.net import Net, Tensor
from bench.cliffs.sequences import linear


def dense(net: Net, x: Tensor) -> Tensor:
    return activation(net, linear(net, x, min(net.pick(1, 8, 32, 128), 4_000_000 // x.shape[0])))


def standardisation(net: Net, x: Tensor) -> Tensor:
    centered = net("Sub", x, net("ReduceMean", x, [0]))
    op = net.pick("ReduceL2", "ReduceL1", "ReduceMax", "ReduceLogSumExp")
    return net("Div", centered, net("Add", net("Abs", net(op, centered, [0])), 1.0))


def row_scaling(net: Net, x: Tensor) -> Tensor:
    return net(net.pick("Softmax", "LpNormalization", "LogSoftmax"), x, axis=1)


def message_passing(net: Net, x: Tensor) -> Tensor:
    sources, targets = (
        net.input(net.random.integers(x.shape[0], size=x.shape[0])),
        net.input(net.random.integers(x.shape[0], size=(x.shape[0], 1))),
    )
    return net("ScatterND", x, targets, net("Gather", x, sources), reduction="add")


def columns(net: Net, x: Tensor) -> Tensor:
    chosen = net("Gather", x, net.random.permutation(x.shape[1])[: x.shape[1] // 2 + 1], axis=1)
    return net("Concat", chosen, net("Where", net("Greater", chosen, 0.0), chosen, 0.5), axis=1)


BLOCKS: tuple[Block, ...] = (dense, dense, standardisation, row_scaling, message_passing, columns)


def table(net: Net) -> bytes:
    shape = net.pick((200_000, 3), (100_000, 8), (50_000, 30), (10_000, 100), (2000, 500))
    x = chain(net, net.input(net.noise(*shape), net.pick((), (0,))), BLOCKS)
    op = net.pick("none", "ArgMax", "TopK", "Compress", "NonZero", "CumSum")
    net.blocks.append(op)
    if op == "TopK":
        axis = net.pick(0, 1)
        x = net.results(op, 2, x, [min(net.pick(1, 5, 100), x.shape[axis])], axis=axis)[0]
    elif op == "Compress":
        x = net(op, x, net.input(net.noise(shape[0]) > 0), axis=0)
    elif op == "NonZero":
        x = net(op, net("Greater", net("Mul", x, net.input(net.noise(shape[0], 1))), 0.5))
    elif op != "none":
        x = net(op, x, 0) if op == "CumSum" else net(op, x, axis=net.pick(0, 1))
    return net.finish(x)


def boxes(net: Net, count: int, side: int) -> np.ndarray:
    low = net.random.uniform(0, 0.8 * side, (count, 2))
    sizes = np.minimum(net.random.lognormal(np.log(side / 10), 0.7, (count, 2)), side - low)
    return np.concatenate([low, low + sizes], 1).astype(np.float32)


def detections(net: Net) -> bytes:
    op = net.pick("NonMaxSuppression", "NonMaxSuppression", "RoiAlign", "TopK", "Det", "Unique")
    net.blocks.append(op)
    count, classes = net.pick(1000, 8400, 25200), net.pick(1, 20, 80)
    if op == "NonMaxSuppression":
        logits = net.input(net.noise(1, classes, count) * 2 - net.pick(2, 6))
        limits = [net.pick(20, 300)], [0.5], [net.pick(0.01, 0.25)]
        edges = net.input(boxes(net, count, 640)[np.newaxis])
        return net.finish(net(op, edges, net("Sigmoid", logits), *limits))
    if op == "RoiAlign":
        side, regions, bins = net.pick(38, 100), net.pick(50, 300), net.pick(7, 14)
        features = net.input(net.noise(1, net.pick(64, 256), side, side))
        where = net.input(boxes(net, regions, side), (0,))
        images = net.input(np.zeros(regions, np.int64), (0,))
        sampling = {"output_height": bins, "output_width": bins, "sampling_ratio": net.pick(0, 2)}
        return net.finish(net(op, features, where, images, **sampling))
    if op == "TopK":
        scores = net.input(net.noise(net.pick(1, 4), count * classes))
        return net.finish(*net.results(op, 2, scores, [net.pick(10, 300, 1000)]))
    if op == "Det":
        batch, side = net.pick((100_000, 2), (50_000, 3), (5000, 8), (200, 32), (4, 200))
        return net.finish(net(op, net.input(net.noise(batch, side, side) / side**0.5 * 1.6)))
    labels = net.input(net.random.integers(net.pick(20, 1000, 100_000), size=count * 10))
    return net.finish(*net.results(op, net.pick(1, 4), labels))
