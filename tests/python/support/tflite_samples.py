"""TFLite models that the tests of several subjects share."""

import numpy as np

from tflite_models import Op, Subgraph, T, constant, encode, options

MICRO_MODELS = [
    "ad_int8", "dtln", "hello_world_float", "hello_world_int8", "keyword_scrambled", "kws_float",
    "kws_int8", "micro_speech", "mnist_lstm_float", "mnist_lstm_int8", "person_detect",
    "resnet_float", "resnet_int8", "vww_float", "vww_int8",
]  # fmt: skip


def floats(*shape):
    return T("float32", shape)


def handle():
    resource = T("resource")
    return resource, Op(
        "VAR_HANDLE", [], [resource], options("VarHandle", container="", sharedName="total")
    )


def running_total(signatures=()):
    """Adds its input to a variable that starts at 10. The second subgraph only reads that."""
    resource, find = handle()
    old, new = floats(3), floats(3)
    add = [
        Op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=2)),
        find,
        Op("READ_VARIABLE", [resource], [old]),
        Op("ADD", [old, floats(3)], [new], options("Add")),
        Op("ASSIGN_VARIABLE", [resource, new], []),
    ]
    peek = [find, Op("READ_VARIABLE", [resource], [floats(3)])]
    start = [find, Op("ASSIGN_VARIABLE", [resource, constant([10] * 3, "float32")], [])]
    return encode(
        Subgraph(add, outputs=[new]), Subgraph(peek), Subgraph(start), signatures=signatures
    )


def branch_and_loop():
    """Squares or negates a vector, and then doubles it a count of times."""

    def loop_ports():
        return [T("int32", (1,)), floats(4)]

    chosen, count, result = floats(4), *loop_ports()
    main = [
        Op(
            "IF",
            [T("bool", (1,)), floats(4)],
            [chosen],
            options("If", thenSubgraphIndex=1, elseSubgraphIndex=2),
        ),
        Op(
            "WHILE",
            [constant([0]), chosen],
            [count, result],
            options("While", condSubgraphIndex=3, bodySubgraphIndex=4),
        ),
    ]
    tested, carried = loop_ports(), loop_ports()
    step = [
        Op("ADD", [carried[0], constant([1])], [T("int32", (1,))], options("Add")),
        Op("ADD", [carried[1], carried[1]], [floats(4)], options("Add")),
    ]
    return encode(
        Subgraph(main, outputs=[result]),
        Subgraph([Op("SQUARE", [floats(4)], [floats(4)])]),
        Subgraph([Op("NEG", [floats(4)], [floats(4)])]),
        Subgraph([Op("LESS", [tested[0], constant([5])], [T("bool", (1,))])], tested),
        Subgraph(step, carried),
    )


def dense(weights=None, x=None):
    weights = weights or constant(np.arange(12).reshape(3, 4), "int8", scale=0.5)
    inputs = [x or T("int8", (1, 4), 0.1, 3), weights, constant([1, 2, 3], scale=0.05)]
    return encode(
        Op("FULLY_CONNECTED", inputs, [T("int8", (1, 3), 2.0)], options("FullyConnected"))
    )
