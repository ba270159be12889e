"""A complex tensor is a pair of real ones. The two are interleaved only in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ingot.torch._ir import Value, ir

PART_TYPES = {"complex64": "float32", "complex128": "float64"}


@dataclass(frozen=True, eq=False)
class Complex:
    """The parts are both Values or both Exprs."""

    re: Any
    im: Any

    def __iter__(self) -> Iterator[Any]:
        return iter((self.re, self.im))

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.re - other.re, self.im - other.im)

    def __mul__(self, other: "Complex") -> "Complex":
        return self.times(other, lambda a, b: a * b)

    def times(self, other: "Complex", product: Callable[[Any, Any], Any]) -> "Complex":
        """Extends a product of real operands."""
        return Complex(
            product(self.re, other.re) - product(self.im, other.im),
            product(self.re, other.im) + product(self.im, other.re),
        )


def each_part(change: Callable[[Value], Value], x: Value | Complex) -> Any:
    """A real value is its only part."""
    return Complex(*map(change, x)) if isinstance(x, Complex) else change(x)


def as_complex(x: Value | Complex) -> Complex:
    if isinstance(x, Complex):
        return x
    return Complex(x, x.graph.full(x.shape, 0, x.dtype))


def stacked(z: Complex, axis: int) -> Value:
    """With the parts along a new axis."""
    return ir.concat([ir.unsqueeze(part, [axis]) for part in z], axis)


def unstacked(parts: Value, axis: int) -> Complex:
    return Complex(*(ir.squeeze(ir.slice(parts, axis, k, 1), [axis]) for k in range(2)))
