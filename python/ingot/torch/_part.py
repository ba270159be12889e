"""Imports the nodes of one compiled stage, with ports for what it exchanges with PyTorch."""

import operator
from collections.abc import Collection
from typing import Any, NamedTuple

import torch
from torch.fx.node import map_arg

from ingot.torch._complex import each_part
from ingot.torch._importer import Importer, tensors_in
from ingot.torch._ir import Size, Unsupported, Value, ir
from ingot.torch._lowerings.table import Type
from ingot.torch._plan import Kind, Node, Plan, example_of, unread_results, writes
from ingot.torch._symbols import Symbols, typical


class Port(NamedTuple):
    """`source` is a node or a symbol. `layout` lists the axes as they lie in memory."""

    source: Any
    layout: list[int]
    is_weight: bool = False


def layout_of(x: Any) -> list[int]:
    """Axes of size 1 stay where they are."""
    moving = [axis for axis, size in enumerate(x.shape) if typical(size) > 1]
    by_stride = iter(sorted(moving, key=lambda axis: -typical(x.stride(axis))))
    return [next(by_stride) if axis in moving else axis for axis in range(x.ndim)]


def is_lazy(x: Any) -> bool:
    """Whether the tensor's memory holds the conjugates or the negatives of its elements."""
    return bool(x.is_conj() or x.is_neg())


class Part:
    """It is of no use if `refused` holds any nodes. Those have to run eagerly."""

    def __init__(self, plan: Plan, stage: int, weights: Collection[Node]) -> None:
        self.graph = ir.Graph()
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []
        self.refused: dict[Node, str] = {}
        self._plan, self._stage, self._weights = plan, stage, weights
        self._importer = Importer(Symbols(self.graph, self._resolve))
        self._values: dict[Node, Any] = {}
        self._ports: dict[Node, Value] = {}
        self._dims: dict[Any, Size] = {}
        nodes = plan.nodes_in(stage)
        self.written = {node.args[0]: node for node in nodes if writes(node)}

        for node in nodes:
            self._attempt(node, self._lower)
            self._read_from_output(node)
        for node in nodes:
            if node in self._values and not writes(node) and self._is_used_outside(node):
                self._attempt(node, self._add_output)
        if self.refused:
            return
        for target, node in self.written.items():
            self._add_update(target, self._values[node])
        given = {size for port in self._ports.values() for size in port.shape}
        for symbol, dim in self._dims.items():
            if dim not in given:
                self.graph.add_input(f"size {symbol}", "uint8", [dim, 0])
                self.inputs.append(Port(symbol, [0, 1]))

    def _attempt(self, node: Node, action: Any) -> None:
        try:
            action(node)
        except Unsupported as error:
            self.refused[node.args[0] if node.target is operator.getitem else node] = str(error)

    def _resolve(self, symbol: Any) -> Size | Value:
        source = self._plan.sources.get(symbol)
        if source is None or self._plan.stages[source.node] > self._stage:
            raise Unsupported(f"{symbol} is not known here")
        example = example_of(source.node)
        if source.axis is not None or (
            isinstance(example, torch.SymInt)
            and example.node.shape_env.bound_sympy(symbol).lower > 0
        ):
            return self._dims.setdefault(symbol, ir.dim(str(symbol)))
        self.inputs.append(Port(symbol, []))
        return self.graph.add_input(
            f"number {symbol}", "int64" if symbol.is_integer else "float64", []
        )

    def _value_of(self, node: Node) -> Any:
        if (
            node not in self._values
            and node not in self.refused
            and self._plan.kinds[node] is Kind.FREE
        ):
            self._attempt(node, self._lower)
        if node not in self._values:
            self._values[node] = self._add_input(node)
        return self._values[node]

    def _lower(self, node: Node) -> None:
        importer, example = self._importer, example_of(node)
        if node.op == "get_attr":
            self._values[node] = importer.constant(example)
            return
        if node.target is operator.getitem:
            whole, position = node.args
            if whole not in self._values and self._plan.kinds[whole] is Kind.FREE:
                self._attempt(whole, self._lower)
            if whole in self._values:
                self._values[node] = self._values[whole][position]
            return
        for operand in node.all_input_nodes:
            if tensors_in(given := example_of(operand)):
                is_needed = not self._plan.reads_only_type(node, operand)
                importer.bind(
                    given, self._value_of(operand) if is_needed else self.graph.full([], 0, "bool")
                )
        if writes(node) and is_lazy(example):
            raise Unsupported("it writes to a lazily conjugated or negated tensor")
        target = torch.ops.aten.copy.default if writes(node) else node.target
        self.graph.set_origin(node.name, str(target))
        args, kwargs = map_arg((node.args, node.kwargs), example_of)
        importer.surroundings.unread |= {id(x) for x in unread_results(node)}
        importer.call(target, args, kwargs, example)
        self._values[node] = importer.value_of(example)

    def _read_from_output(self, node: Node) -> None:
        """Later nodes read a permuted output where it lies, so that it isn't stored twice."""
        x = example_of(node)
        if isinstance(self._values.get(node), ir.Value) and not writes(node):
            layout = layout_of(x)
            if layout != sorted(layout) and self._is_used_outside(node):
                output = ir.stored(ir.transpose(self._values[node], layout))
                self._values[node] = ir.view(
                    output, self._values[node].shape, lambda i: [i[axis] for axis in layout]
                )

    def _add_input(self, node: Node) -> Value:
        x = example_of(node)
        if not isinstance(x, torch.Tensor):
            raise Unsupported("it takes a list that PyTorch has made")
        wanted = self._importer.type_of(x)
        layout = layout_of(x)
        if node not in self.written:
            layout = [
                axis for axis in layout if typical(x.stride(axis)) or typical(x.shape[axis]) <= 1
            ]
        sizes = [wanted.shape[axis] for axis in layout]
        # An input's size is a number or a lone dimension, and never a formula.
        declared = [
            size
            if isinstance(size, int) or size in self._dims.values()
            else ir.dim(f"{node.name}.{k}")
            for k, size in enumerate(sizes)
        ]
        for each in zip(declared, sizes, strict=True):
            self.graph.require_equal(*each, "a tensor has another size than it was traced with")
        is_weight = (
            node in self._weights
            and all(isinstance(size, int) for size in sizes)
            and not is_lazy(x)
        )
        self._ports[node], value = self._importer.add_input(
            node.name, Type(wanted.dtype, declared), is_weight
        )
        self.inputs.append(Port(node, layout, is_weight))
        return each_part(
            lambda part: ir.view(part, wanted.shape, lambda i: [i[axis] for axis in layout]), value
        )

    def _is_used_outside(self, node: Node) -> bool:
        def reads(user: Node) -> bool:
            kind = self._plan.kinds.get(user)
            if kind is None:
                return True
            if self._plan.reads_only_type(user, node):
                return False
            if kind is Kind.FREE:
                return self._is_used_outside(user)
            return self._plan.stages[user] != self._stage

        return any(map(reads, node.users))

    def _add_output(self, node: Node) -> None:
        x = example_of(node)
        if not isinstance(x, torch.Tensor) or typical(x.storage_offset()) or is_lazy(x):
            raise Unsupported("its result is not a tensor with memory of its own")
        if not self._plan.is_known(x):
            raise Unsupported("its result's strides are not known")
        self.outputs.append(Port(node, layout_of(x)))
        self.graph.add_output(node.name, self._in_memory(self._values[node], x))

    def _in_memory(self, value: Value, example: Any) -> Value:
        return self._importer.as_port(
            each_part(lambda part: ir.transpose(part, layout_of(example)), value)
        )

    def _add_update(self, target: Node, value: Value) -> None:
        port = self._ports[target]
        in_memory = self._in_memory(value, example_of(target))
        self.graph.add_update(port, ir.view(in_memory, port.shape, lambda i: i))
