"""Writes the Python function that runs a plan: its eager nodes, and the calls of its parts."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx.node import map_arg
from torch.utils._sympy.printers import PythonPrinter

from ingot.torch._call import FrozenFunction, Function, on_current_stream
from ingot.torch._part import Part, Port
from ingot.torch._plan import Kind, Node, Plan, example_of, is_number, writes
from ingot.torch._symbols import expression_of

_empty_on_cpu = torch._C._dynamo.guards._empty_strided_cpu


class _Stitcher:
    def __init__(self, plan: Plan, options: Mapping[str, Any]) -> None:
        self.graph = torch.fx.Graph()
        self._plan, self._options = plan, options
        self._numbers: dict[Any, Any] = {}
        self._nodes = {
            x: self.graph.placeholder(x.name)
            for x, kind in plan.kinds.items()
            if kind is Kind.INPUT
        }

    def node(self, old: Node) -> Any:
        if old in self._nodes:
            return self._nodes[old]
        unread = [x for x in old.all_input_nodes if self._plan.reads_only_type(old, x)]
        if unread and is_number(example_of(old)):
            new = self._number(expression_of(example_of(old)))
        else:
            new = self.graph.node_copy(
                old, lambda x: self._empty(example_of(x)) if x in unread else self.node(x)
            )
            new.meta = {}
        self._nodes[old] = new
        return new

    def add_part(self, part: Part, nodes: list[Node]) -> None:
        tensors = [self._input(port) for port in part.inputs if not port.is_weight]
        for port in part.outputs:
            self._nodes[port.source] = self._empty(example_of(port.source))
            tensors.append(self._nodes[port.source])
        weights = [self.node(port.source) for port in part.inputs if port.is_weight]
        code = (FrozenFunction if weights else Function)(part, self._options)
        device = self._plan.device
        run = code.run if device.type == "cpu" else on_current_stream(code.run, device)
        self.graph.call_function(run, (tensors, weights) if weights else (tensors,))
        self._nodes |= {x: self.node(x.args[0]) for x in nodes if writes(x)}

    def _input(self, port: Port) -> Any:
        if isinstance(port.source, torch.fx.Node):
            tensor, example = self.node(port.source), example_of(port.source)
            # A gradient may turn out to be conjugated lazily, though it was not traced so.
            if example.is_complex():
                tensor = self.graph.call_method("resolve_conj", (tensor,))
            return self.graph.call_method("resolve_neg", (tensor,)) if example.is_neg() else tensor
        number = self._number(port.source)
        if port.layout:
            return self.graph.call_function(_empty_on_cpu, ((number, 0), (1, 1), torch.uint8))
        dtype = torch.int64 if port.source.is_integer else torch.float64
        return self.graph.call_function(torch.tensor, (number,), {"dtype": dtype, "device": "cpu"})

    def _empty(self, like: Any) -> Any:
        sizes, strides = (
            tuple(self._number(expression_of(n)) for n in x) for x in (like.shape, like.stride())
        )
        if like.device.type == "cpu":
            return self.graph.call_function(_empty_on_cpu, (sizes, strides, like.dtype))
        return self.graph.call_function(
            torch.empty_strided, (sizes, strides), {"dtype": like.dtype, "device": like.device}
        )

    def _number(self, expression: Any) -> Any:
        if expression.is_Integer:
            return int(expression)
        if expression not in self._numbers:
            self._numbers[expression] = (
                self._symbol(expression) if expression.is_Symbol else self._formula(expression)
            )
        return self._numbers[expression]

    def _symbol(self, symbol: Any) -> Any:
        node, axis = self._plan.sources[symbol]
        return (
            self.node(node)
            if axis is None
            else self.graph.call_method("size", (self.node(node), axis))
        )

    def _formula(self, expression: Any) -> Any:
        symbols = sorted(expression.free_symbols, key=str)
        evaluate = eval(
            f"lambda {', '.join(map(str, symbols))}: {PythonPrinter().doprint(expression)}",
            {"math": math, "torch": torch},
        )

        # FX can't call a lambda.
        def formula(*values: Any) -> Any:
            return evaluate(*values)

        return self.graph.call_function(formula, tuple(map(self._number, symbols)))


def stitch(
    module: Any, plan: Plan, parts: Mapping[int, Part], options: Mapping[str, Any]
) -> Callable[..., Any]:
    stitcher = _Stitcher(plan, options)
    for stage in range(max(plan.stages.values(), default=0) + 1):
        if stage in parts:
            stitcher.add_part(parts[stage], plan.nodes_in(stage))
            continue
        for node in plan.nodes_in(stage):
            stitcher.node(node)
    stitcher.graph.output(map_arg(module.graph.output_node().args[0], stitcher.node))
    function: Callable[..., Any] = torch.fx.GraphModule(module, stitcher.graph).forward
    return function
