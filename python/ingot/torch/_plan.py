"""Decides which nodes of a graph are compiled together, and which run eagerly between those."""

import enum
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import torch

from ingot.torch._importer import can_try, tensors_in
from ingot.torch._lowerings.table import aten
from ingot.torch._symbols import SYMBOLIC, expression_of

Node: TypeAlias = Any

_UNFILLED = {
    aten.empty,
    aten.empty_like,
    aten.empty_permuted,
    aten.empty_strided,
    aten.new_empty,
    aten.new_empty_strided,
}

# These share their argument's memory, though their schemas don't say so.
_UNDECLARED_VIEWS = {aten.unsafe_split.Tensor, aten.unsafe_split_with_sizes.default}

# These read nothing but the type of their first argument, so they needn't wait for it.
_LIKE_FIRST = {
    aten.bernoulli.p,
    aten.empty_like.default,
    aten.exponential.default,
    aten.normal_functional.default,
    aten.rand_like.default,
    aten.randint_like.default,
    aten.randn_like.default,
    aten.uniform.default,
}


class Kind(enum.Enum):
    INPUT = enum.auto()
    # A view or a size computes no elements, so it is repeated wherever it is needed. A view that
    # leaves the compiled code is thus made by PyTorch, and shares the memory of its base.
    FREE = enum.auto()
    COMPILED = enum.auto()
    EAGER = enum.auto()


class Source(NamedTuple):
    """Where a symbol gets its value: from a node that is a number, or from an axis of a tensor."""

    node: Node
    axis: int | None


def example_of(node: Node) -> Any:
    if node.op == "get_attr":
        return operator.attrgetter(node.target)(node.graph.owning_module)
    return node.meta.get("val")


def unread_results(node: Node) -> list[Any]:
    results = example_of(node)
    if not isinstance(results, list | tuple) or any(
        user.target is not operator.getitem for user in node.users
    ):
        return []
    read = {user.args[1] for user in node.users if user.users}
    return [x for position, x in enumerate(results) if position not in read]


def symbols_in(x: Any) -> set[Any]:
    numbers = [
        n
        for t in tensors_in(x)
        if t.layout == torch.strided and not t.is_nested
        for n in (*t.shape, *t.stride())
    ]
    return {
        s for n in [x, *numbers] if isinstance(n, SYMBOLIC) for s in expression_of(n).free_symbols
    }


def is_number(x: Any) -> bool:
    return isinstance(x, (int, float, *SYMBOLIC))


def writes(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def is_view(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and (
        node.target.is_view or node.target in _UNDECLARED_VIEWS
    )


def device_of(node: Node) -> Any:
    """A tensor of rank 0 on the CPU may meet those of any device."""
    unread = set(map(id, unread_results(node)))
    examples = [example_of(x) for x in (node, *node.all_input_nodes)]
    tensors = [x for x in tensors_in(examples) if id(x) not in unread]
    devices = {x.device for x in tensors if x.ndim} or {x.device for x in tensors}
    return devices.pop() if len(devices) == 1 else None


class Plan:
    """The graph runs in stages. The even ones are eager, and each odd one is a compiled part.

    Each node is in the first stage that it can be in, which makes the fewest parts. `refused` holds
    the nodes that are known to be eager, with the reason.
    """

    def __init__(self, graph: Any, refused: Mapping[Node, str]) -> None:
        self.kinds: dict[Node, Kind] = {}
        self.stages: dict[Node, int] = {}
        self.sources: dict[Any, Source] = {}
        self.reasons = dict(refused)
        self.device: Any = None
        nodes = [node for node in graph.nodes if node.op != "output"]
        updates = [node for node in nodes if writes(node)]
        self._writes_eagerly = any(
            x.target != aten.copy_.default or x.args[0].op != "placeholder" or x in refused
            for x in updates
        )
        last_eager = 0
        for node in nodes:
            kind = self.kinds[node] = self._kind_of(node)
            stage = max((self.stages[x] for x in self._needs(node)), default=0)
            if writes(node):
                # AOTAutograd puts these last, and all that reads the old elements must be done.
                stage = max(self.stages.values())
            if kind is Kind.EAGER:
                # Eager nodes keep their order, so random draws and other effects do.
                stage = last_eager = (
                    max(last_eager, stage + stage % 2)
                    if node.target is not operator.getitem
                    else stage
                )
            self.stages[node] = stage | 1 if kind is Kind.COMPILED else stage
            if kind in (Kind.INPUT, Kind.EAGER):
                self._find_sources(node)

    def nodes_in(self, stage: int) -> list[Node]:
        return [
            x
            for x, at in self.stages.items()
            if at == stage and self.kinds[x] in (Kind.COMPILED, Kind.EAGER)
        ]

    def is_known(self, example: Any) -> bool:
        return symbols_in(example) <= self.sources.keys()

    def reads_only_type(self, node: Node, operand: Node) -> bool:
        """Whether the node needs no more of the operand than the symbols tell."""
        if self.kinds[node] is Kind.FREE and is_number(example_of(node)):
            return isinstance(example_of(operand), torch.Tensor)
        return (
            node.target in _LIKE_FIRST
            and operand is node.args[0]
            and self.kinds[operand] is not Kind.INPUT
            and example_of(operand).layout == torch.strided
            and self.is_known(example_of(operand))
        )

    def _needs(self, node: Node) -> list[Node]:
        operands = [x for x in node.all_input_nodes if not self.reads_only_type(node, x)]
        symbols = symbols_in(example_of(node)) & self.sources.keys()
        return operands + [self.sources[x].node for x in symbols]

    def _kind_of(self, node: Node) -> Kind:
        example = example_of(node)
        if node.op != "call_function":
            return Kind.INPUT if node.op == "placeholder" else Kind.FREE
        if node.target is operator.getitem and self.kinds[node.args[0]] is not Kind.INPUT:
            return self.kinds[node.args[0]]
        if node in self.reasons:
            return Kind.EAGER
        if any(x.op == "call_function" and "val" not in x.meta for x in node.all_input_nodes):
            return self._refuse(node, "PyTorch doesn't tell the type of an operand")
        if not self.is_known(example):
            return self._refuse(node, "its result's size or value depends on the data")
        if (
            is_number(example)
            or is_view(node)
            or getattr(node.target, "overloadpacket", None) in _UNFILLED
        ):
            return Kind.FREE
        if self._writes_eagerly if writes(node) else not can_try(node.target):
            return self._refuse(node, "Ingot doesn't have it")
        device = device_of(node)
        if device is None or device != (self.device or device):
            return self._refuse(node, "it is not on the device that the code is compiled for")
        self.device = device
        return Kind.COMPILED

    def _refuse(self, node: Node, reason: str) -> Kind:
        self.reasons[node] = reason
        return Kind.EAGER

    def _find_sources(self, node: Node) -> None:
        example = example_of(node)
        is_tensor = isinstance(example, torch.Tensor) and not example.is_nested
        for axis, x in enumerate(example.shape) if is_tensor else [(None, example)]:
            if isinstance(x, SYMBOLIC) and expression_of(x).is_Symbol:
                known = self.sources.get(expression_of(x))
                # Only a symbol that is some tensor's size is sure to fit a dimension.
                if known is None or (
                    known.axis is None
                    and is_tensor
                    and self.stages[known.node] == self.stages[node]
                ):
                    self.sources[expression_of(x)] = Source(node, axis)
