"""What autograd sees of a pair of operators, and of a kernel that writes to tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from ingot._errors import UserError
from ingot._kernels.kernel import Kernel
from ingot._operators import Operator
from ingot.torch._library import Registered, no_backward, register

# How the TorchScript exporter is told an attribute's type.
_SUFFIXES = {"bool": "i", "int": "i", "int[]": "i", "float": "f", "float[]": "f", "str": "s"}


class _Written(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, buffer: Any, name: str, *sources: Any) -> Any:
        context.kernel_name = name
        context.mark_dirty(buffer)
        return buffer

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        raise no_backward(context.kernel_name)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def record_writes(name: str, arguments: Sequence[Any], written: Sequence[bool]) -> None:
    """Makes a gradient fail that reaches what a kernel writes. It would otherwise be lost."""
    sources = [x for x in arguments if torch.is_tensor(x) and x.requires_grad]
    for x, is_written in zip(arguments, written, strict=False):
        # A kernel may update a parameter, as an optimiser does.
        is_result = is_written and torch.is_tensor(x) and not (x.is_leaf and x.requires_grad)
        if is_result and torch.is_grad_enabled() and x.is_floating_point():
            _Written.apply(x, name, *(source for source in sources if source is not x))


class _Pair(torch.autograd.Function):  # type: ignore[misc]
    registered: Registered


def _as_operator(x: Any) -> Operator:
    if not isinstance(x, Operator | Kernel):
        raise UserError(f"autograd_function takes operators and kernels, and not {x!r}")
    return x.operator if isinstance(x, Kernel) else x


def _check_counts(forward: Operator, backward: Operator) -> None:
    """Which tensors are integers, and so need no gradient, is known only in a call."""
    inputs, outputs = len(forward.core.inputs), len(forward.core.outputs)
    if not inputs < len(backward.core.inputs) <= inputs + outputs or (
        len(backward.core.outputs) > inputs
    ):
        raise UserError(
            f"'{backward.name}' must take the {inputs} inputs of '{forward.name}' and the "
            f"gradients of its {outputs} outputs, and give the inputs' gradients"
        )


def pair(given_forward: Any, given_backward: Any, domain: str) -> Any:
    forward = _as_operator(given_forward)
    is_pair = isinstance(given_backward, type) and issubclass(given_backward, _Pair)
    backward = given_backward.registered if is_pair else register(_as_operator(given_backward))
    _check_counts(forward, backward.operator)
    registered = register(forward, backward, domain)

    class Function(_Pair):
        @classmethod
        def apply(cls, /, *inputs: Any, **attributes: Any) -> Any:
            arguments = registered.arguments(inputs, attributes)
            # The TorchScript exporter needs a Function's own node, to find `symbolic`.
            if torch.jit.is_tracing() and torch.onnx.is_in_onnx_export():
                return super().apply(*arguments)
            return registered.overload(*arguments)

        @staticmethod
        def forward(*arguments: Any) -> Any:
            return registered.overload(*arguments)

        setup_context = staticmethod(registered.save)
        backward = staticmethod(registered.gradients)

        @staticmethod
        def symbolic(graph: Any, *arguments: Any) -> Any:
            inputs, attributes = registered.split(arguments)
            typed = {
                f"{name}_{_SUFFIXES[forward.core.attribute_types[name]]}": x
                for name, x in registered.for_onnx(attributes).items()
            }
            return graph.op(
                registered.node_type, *inputs, outputs=len(forward.core.outputs), **typed
            )

    Function.registered = registered
    Function.__name__ = Function.__qualname__ = forward.name
    # Dynamo would otherwise pass over this `apply`, and trace `forward`.
    return torch.compiler.allow_in_graph(Function)
