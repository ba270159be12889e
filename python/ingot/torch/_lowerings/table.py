"""A lowering builds one ATen operator from primitives.

It takes an `Op`, and then the arguments of the operator's schema with their defaults filled in. A
tensor is a Value, and a symbolic number is a Sym or a Value of rank 0. What it returns is cast and
broadcast to the type that PyTorch has inferred, and may be None for a result that nothing reads. It
raises `Unsupported` for a case that it lacks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from ingot.torch._ir import Graph, Shape, Size, Unsupported, Value, ir

aten = torch.ops.aten
prims = torch.ops.prims

Lowering = Callable[..., Any]
_Lowering = TypeVar("_Lowering", bound=Lowering)

LOWERINGS: dict[Any, Lowering] = {}
# These serve instead wherever an argument or a result is complex.
COMPLEX_LOWERINGS: dict[Any, Lowering] = {}


@dataclass(frozen=True)
class Type:
    dtype: str
    shape: Shape


@dataclass
class Surroundings:
    """What an operator may know of the graph around it."""

    # An exported model has no PyTorch to fall back on.
    can_fall_back: bool = True
    # The fake storages that the graph's own operators have made, by `storage_of`.
    storages: dict[int, Any] = field(default_factory=dict)
    # The results that nothing reads, of operators that have several, by `id`.
    unread: set[int] = field(default_factory=set)


def storage_of(example: Any) -> int:
    return int(example.untyped_storage()._cdata)


class Op:
    """One call of an operator. `examples` and `result` hold PyTorch's fake tensors."""

    def __init__(
        self,
        graph: Graph,
        type_of: Callable[[Any], Type],
        examples: Sequence[Any],
        result: Any,
        surroundings: Surroundings,
    ) -> None:
        self.graph, self.type_of, self.examples, self.result = graph, type_of, examples, result
        self.surroundings = surroundings

    def prefer_eager(self, reason: str) -> None:
        """For a case that the lowering has, but that PyTorch should run if it is there."""
        if self.surroundings.can_fall_back:
            raise Unsupported(reason)

    def is_read(self, position: int) -> bool:
        return id(self.result[position]) not in self.surroundings.unread

    def type(self, position: int = 0) -> Type:
        """Of one of the results."""
        is_one = isinstance(self.result, torch.Tensor)
        return self.type_of(self.result if is_one else self.result[position])

    @property
    def shape(self) -> Shape:
        return self.type().shape

    @property
    def dtype(self) -> str:
        first = self.result if isinstance(self.result, torch.Tensor) else self.result[0]
        return name_of(first.dtype)

    def tensor(self, x: Any, dtype: str) -> Value:
        """A tensor, a size or a number, as a value of that type."""
        if isinstance(x, ir.Sym):
            x = self.graph.dim_value(x)
        return converted(x, dtype) if isinstance(x, ir.Value) else self.graph.full([], x, dtype)


def lowers(
    *operators: Any, table: dict[Any, Lowering] = LOWERINGS
) -> Callable[[_Lowering], _Lowering]:
    """Takes overloads, or operators, which stand for all their overloads that change nothing."""

    def register(lowering: _Lowering) -> _Lowering:
        for operator in operators:
            is_one = isinstance(operator, torch._ops.OpOverload)
            for overload in [operator] if is_one else operator.op_overloads():
                if is_one or not overload._schema.is_mutable:
                    table[overload] = lowering
        return lowering

    return register


def name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def is_float(dtype: str) -> bool:
    return "float" in dtype


def widened(dtype: str) -> str:
    """The type that PyTorch computes in."""
    return "float32" if is_float(dtype) and dtype != "float64" else dtype


def converted(x: Value, dtype: str) -> Value:
    """A float wraps on its way to a small integer, as it passes through a wider one in PyTorch."""
    if is_float(x.dtype) and dtype in ("int8", "uint8", "int16", "uint16"):
        x = ir.map(
            [ir.widen(x)], lambda x: ir.apply("select", [abs(x) < 2**31, x, 0]).cast("int32")
        )
    return x.cast(dtype)


def axes_of(x: Value, dims: int | Sequence[int] | None) -> list[int]:
    """No `dims` means all. A tensor of rank 0 may be given an axis, but has none."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted(dim % x.rank for dim in listed) if x.rank else []


def is_at_most(size: Size, limit: int) -> bool:
    """A size that is chosen at run time may be any."""
    return isinstance(size, int) and size <= limit


def replaced(items: Sequence[Any], axis: int, item: Any) -> list[Any]:
    result = list(items)
    result[axis] = item
    return result


def along(x: Value, axis: int, rank: int) -> Value:
    """A vector, to be broadcast along one axis of a tensor of that rank."""
    return ir.unsqueeze(x, list(range(1, rank - axis)))


def each_axis(numbers: Sequence[Size], rank: int) -> list[Size]:
    """One number stands for all spatial axes."""
    return list(numbers) * rank if len(numbers) == 1 else list(numbers)
