"""A graph under construction, and the seeded draws that shape it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

OPSET = 21
T = TypeVar("T")


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Net:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.feed: dict[str, NDArray[Any]] = {}
        self.blocks: list[str] = []
        self._graph = helper.make_graph([], "generated", [], [])
        self._types: dict[str, onnx.TypeProto] = {}
        self._small_constants: dict[str, onnx.TensorProto] = {}

    def pick(self, *options: T) -> T:
        return options[self.random.integers(len(options))]

    def input(self, array: NDArray[Any], open_axes: Sequence[int] = ()) -> Tensor:
        name = f"x{len(self.feed)}"
        self.feed[name] = array
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        declared = [f"{name}_{i}" if i in open_axes else n for i, n in enumerate(array.shape)]
        self._graph.input.append(helper.make_tensor_value_info(name, kind, declared))
        self._types[name] = helper.make_tensor_type_proto(kind, array.shape)
        return Tensor(name, array.shape)

    def noise(self, *shape: int) -> NDArray[np.float32]:
        return self.random.standard_normal(shape, dtype=np.float32)

    def constant(self, value: ArrayLike) -> Tensor:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        proto = numpy_helper.from_array(array, f"c{len(self._types)}")
        self._graph.initializer.append(proto)
        self._types[proto.name] = helper.make_tensor_type_proto(proto.data_type, array.shape)
        if array.size <= 16:
            self._small_constants[proto.name] = proto
        return Tensor(proto.name, array.shape)

    def weights(self, *shape: int, terms: int = 1) -> Tensor:
        """They keep activations near 1 in sums of so many terms."""
        return self.constant(self.noise(*shape) / math.sqrt(terms))

    def results(self, op: str, count: int, *inputs: Any, **attributes: Any) -> list[Tensor]:
        """An input may be a Tensor, None for a missing one, or the value of a constant."""
        names = [
            "" if x is None else (x if isinstance(x, Tensor) else self.constant(x)).name
            for x in inputs
        ]
        outputs = [f"t{len(self._types) + i}" for i in range(count)]
        node = helper.make_node(op, names, outputs, f"{op}{len(self._types)}", **attributes)
        self._graph.node.append(node)
        schema = onnx.defs.get_schema(op, OPSET)
        inferred = onnx.shape_inference.infer_node_outputs(
            schema, node, self._types, self._small_constants
        )
        # Those that ONNX defines as functions and gives no inference keep their input's type.
        self._types |= {name: inferred.get(name, self._types[names[0]]) for name in outputs}
        return [
            Tensor(name, tuple(x.dim_value for x in self._types[name].tensor_type.shape.dim))
            for name in outputs
        ]

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> Tensor:
        return self.results(op, 1, *inputs, **attributes)[0]

    def with_type_of(self, x: Tensor, other: Tensor) -> Tensor:
        """For a shape that the inference of one node can't find."""
        self._types[x.name] = self._types[other.name]
        return Tensor(x.name, other.shape)

    def finish(self, *outputs: Tensor) -> bytes:
        for x in outputs:
            kind = self._types[x.name].tensor_type.elem_type
            self._graph.output.append(helper.make_tensor_value_info(x.name, kind, None))
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=10)
        return bytes(model.SerializeToString())
