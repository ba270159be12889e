"""Gradients of activations, each as one map, since their decompositions are slow to trace."""

from ingot.torch._ir import Expr
from ingot.torch._lowerings.elementwise import pointwise, sigmoid
from ingot.torch._lowerings.table import aten


def _silu_backward(gradient: Expr, x: Expr) -> Expr:
    gate = sigmoid(x)
    return gradient * gate * (1 + x * (1 - gate))


pointwise(lambda gradient, y: gradient * (1 - y * y), aten.tanh_backward.default)
pointwise(lambda gradient, y: gradient * (1 - y) * y, aten.sigmoid_backward.default)
pointwise(_silu_backward, aten.silu_backward.default)
