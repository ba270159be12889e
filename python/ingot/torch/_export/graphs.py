"""Imports the nodes of a program's graph, with the subgraphs of its branches and loops."""

import operator
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.node import map_arg

from ingot._errors import UserError
from ingot.torch._export.scope import Scope
from ingot.torch._export.table import EXPORT_LOWERINGS
from ingot.torch._fallbacks import Fallback, place_of
from ingot.torch._importer import Importer, tensors_in
from ingot.torch._ir import Size, Unsupported, Value, ir
from ingot.torch._lowerings.table import LOWERINGS, aten
from ingot.torch._plan import Node, example_of, is_number


class Refusal(UserError):
    """It names the innermost node at fault, so the nodes around that pass it on."""


class GraphImporter(Importer):
    """It holds a Value for each node that is a tensor. A node that is a number needs none, as its
    example is a formula of the symbols."""

    def __init__(self, scope: Scope, module: Any) -> None:
        super().__init__(scope, ChainMap(EXPORT_LOWERINGS, LOWERINGS))
        self.surroundings.can_fall_back = False
        self.scope, self._module = scope, module
        self._of_nodes: dict[Node, Any] = {}

    def bind(self, example: Any, value: Any) -> None:
        if isinstance(value, ir.Value):
            if is_number(example):
                self.scope.learn_number(example, value)
            elif isinstance(example, torch.Tensor) and value.rank == example.ndim:
                for each in zip(example.shape, value.shape, strict=True):
                    self.scope.learn_size(*each)
        super().bind(example, value)

    def define(self, node: Node, value: Any) -> None:
        self.bind(example_of(node), value)
        self._keep(node)

    def run(self) -> list[Any]:
        """Gives the graph's results. Its placeholders must be defined."""
        for node in self._module.graph.nodes:
            if node.op != "call_function":
                continue
            try:
                self._import(node)
            except Refusal:
                raise
            except (Unsupported, UserError) as error:
                refused = Fallback(str(node.target), place_of(node), str(error))
                raise Refusal(f"can't compile {refused}") from error
        [results] = self._module.graph.output_node().args
        return list(map(self.operand, results if isinstance(results, list | tuple) else [results]))

    def operand(self, x: Any) -> Value | None:
        """Of a node or a literal. A number gives a value of rank 0."""
        example = example_of(x) if isinstance(x, torch.fx.Node) else x
        if is_number(example):
            return self.scope.as_value(example)
        return None if example is None else self._of_node(x)

    def _of_node(self, node: Node) -> Any:
        if node.op == "get_attr" and node not in self._of_nodes:
            self._of_nodes[node] = self.constant(example_of(node))
        return self._of_nodes[node]

    def _keep(self, node: Node) -> None:
        def kept(example: Any) -> Any:
            if isinstance(example, list | tuple):
                return [kept(x) for x in example]
            if not isinstance(example, torch.Tensor):
                return None
            # PyTorch takes each symbol to be at least 2, so it never doubts a size such as n - 1.
            for size in self.type_of(example).shape:
                self.graph.require_le(0, size, "a size would be negative")
            return self.value_of(example)

        self._of_nodes[node] = kept(example_of(node))

    def _import(self, node: Node) -> None:
        target, example = node.target, example_of(node)
        self.graph.set_origin(node.name, str(target))
        if target is operator.getitem:
            self._of_nodes[node] = part = self._of_nodes[node.args[0]][node.args[1]]
            # Tracing may have given the part other symbols than it has in the whole.
            if part is not None and example is not None:
                self.define(node, part)
        elif isinstance(target, torch._ops.HigherOrderOperator):
            if target.name() not in _CONTROL:
                raise Unsupported("Ingot doesn't have it")
            self.define(node, _CONTROL[target.name()](self, *node.args))
        elif not is_number(example) or target is aten._local_scalar_dense.default:
            if not isinstance(target, torch._ops.OpOverload):
                raise Unsupported("it is not an operator of PyTorch's")
            for operand in node.all_input_nodes:
                if tensors_in(example_of(operand)):
                    self.bind(example_of(operand), self._of_node(operand))
            args, kwargs = map_arg((node.args, node.kwargs), example_of)
            self.call(target, args, kwargs, example)
            self._keep(node)

    def subgraph(
        self, function: Node, body: Any, own: Sequence[Value], outer: Sequence[Any]
    ) -> list[Any]:
        """Imports it into an `ir.Body`, or else inline. Its first arguments are values of its own,
        and the others are this graph's nodes."""
        module = example_of(function)
        examples = [x.meta.get("val") for x in module.graph.nodes if x.op != "output"]
        if any(x.is_complex() for x in tensors_in(examples)):
            raise Unsupported("it has complex numbers in a branch or a loop")
        inner = GraphImporter(self.scope.inner(body), module)
        captured = [self.operand(x) for x in outer]
        if body:
            captured = [None if x is None else body.capture(x) for x in captured]
        placeholders = module.graph.find_nodes(op="placeholder")
        for node, x in zip(placeholders, [*own, *captured], strict=True):
            inner.define(node, x)
        return inner.run()


def _cond(
    importer: GraphImporter, condition: Any, if_true: Node, if_false: Node, operands: Any
) -> list[Any]:
    first, second = ir.Body(importer.graph), ir.Body(importer.graph)
    results = importer.subgraph(if_true, first, [], operands)
    others = importer.subgraph(if_false, second, [], operands)
    is_true = importer.operand(condition).cast("bool")  # type: ignore[union-attr]
    present = [[x for x in arm if x is not None] for arm in (results, others)]
    chosen = iter(ir.branch(is_true, first, present[0], second, present[1]))
    return [None if x is None else next(chosen) for x in results]


def _while_loop(
    importer: GraphImporter, test: Node, step: Node, initial: Any, others: Any
) -> list[Value]:
    def with_test(body: Any, carried: list[Any]) -> list[Value]:
        [goes_on] = importer.subgraph(test, body, carried, others)
        return [ir.reshape(goes_on, []).cast("bool"), *carried]

    results: list[Value] = ir.repeat_while(
        with_test(None, [importer.operand(x) for x in initial]),
        lambda body, _, carried: with_test(
            body, importer.subgraph(step, body, carried[1:], others)
        ),
    )
    return results[1:]


def _scan(importer: GraphImporter, step: Node, initial: Any, xs: Any, others: Any) -> list[Value]:
    sequences: list[Value] = [importer.operand(x) for x in xs]

    def iterate(body: Any, iteration: Size, carried: list[Value]) -> list[Value]:
        rows = [ir.squeeze(ir.slice(body.capture(x), 0, iteration, 1), [0]) for x in sequences]
        return importer.subgraph(step, body, [*carried, *rows], others)

    count = sequences[0].shape[0]
    for x in sequences:
        importer.graph.require_equal(x.shape[0], count, "the sequences differ in length")
    return list(ir.repeat(importer.graph, count, [importer.operand(x) for x in initial], iterate))


_CONTROL: dict[str, Callable[..., list[Any]]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": lambda importer, step, xs, others: _scan(importer, step, [], xs, others),
    "invoke_subgraph": lambda importer, function, _, *x: importer.subgraph(function, None, [], x),
}
