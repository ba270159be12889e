"""Registers custom operators and kernels with `torch.library`, each when PyTorch first meets it."""

import hashlib
import keyword
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ingot._errors import UserError
from ingot._operators import Operator, as_torch
from ingot.torch._ir import Value, ir
from ingot.torch._lowerings.table import LOWERINGS, Op, name_of

_registered: dict[str, "Registered"] = {}
_lock = threading.Lock()


def no_backward(name: str) -> UserError:
    return UserError(
        f"operator '{name}' has no backward, so no gradient can pass through it; pair it with "
        "one by ingot.custom.autograd_function, or detach its inputs"
    )


@torch.library.custom_op("ingot::missing_gradient", mutates_args=())  # type: ignore[untyped-decorator]
def _missing_gradient(x: torch.Tensor, gradients: list[torch.Tensor], name: str) -> torch.Tensor:
    """It fails as it runs, and not as it is traced, so a compiled forward pass alone works."""
    raise no_backward(name)


_missing_gradient.register_fake(lambda x, gradients, name: torch.empty_like(x))


def _is_differentiable(x: Any) -> bool:
    return bool(x.is_floating_point() or x.is_complex())


def _one_or_all(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


class Registered:
    """An operator of PyTorch's, whose arguments are the inputs and then all the attributes."""

    def __init__(
        self, name: str, operator: Operator, backward: "Registered | None", domain: str
    ) -> None:
        self.name, self.operator, self.core = name, operator, operator.core
        self.node_type = f"{domain}::{operator.name}"
        self._backward = backward
        definition = torch.library.custom_op(
            f"ingot::{name}", self._run, mutates_args=(), schema=self._schema()
        )
        definition.register_fake(self._infer)
        definition.register_autograd(self.gradients, setup_context=self.save)
        self.overload = getattr(torch.ops.ingot, name).default
        LOWERINGS[self.overload] = self._lower
        # The ONNX exporter looks in the first table. Fake tensors would too, but for the second.
        torch._decomp.decomposition_table[self.overload] = self._as_onnx_node
        torch._decomp.meta_table[self.overload] = self._infer

    def arguments(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> list[Any]:
        """Checks those of a call."""
        if len(inputs) != len(self.core.inputs):
            raise self._error(
                f"it takes the inputs ({', '.join(self.core.inputs)}), but got {len(inputs)}"
            )
        tensors = [x if torch.is_tensor(x) else as_torch(torch, np.array(x)) for x in inputs]
        # PyTorch would drop a tangent without a word.
        if any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
            raise self._error("it has no derivative in forward mode")
        fixed = {name: _specialized(x) for name, x in attributes.items()}
        return [*tensors, *self.core.with_defaults(fixed).values()]

    def split(self, arguments: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        count = len(self.core.inputs)
        attributes = dict(zip(self.core.attribute_types, arguments[count:], strict=True))
        return list(arguments[:count]), attributes

    def save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        tensors, ctx.attributes = self.split(inputs)
        ctx.save_for_backward(*tensors)

    def gradients(self, ctx: Any, *of_outputs: Any) -> tuple[Any, ...]:
        """One for each argument."""
        inputs = ctx.saved_tensors
        if self._backward is None:
            given = [_missing_gradient(x, list(of_outputs), self.operator.name) for x in inputs]
        else:
            given = self._call_backward(self._backward, inputs, of_outputs, ctx.attributes)
        wanted = zip(given, ctx.needs_input_grad, strict=False)
        return *(x if is_wanted else None for x, is_wanted in wanted), *[None] * len(ctx.attributes)

    def _call_backward(
        self,
        backward: "Registered",
        inputs: Sequence[Any],
        of_outputs: Sequence[Any],
        attributes: Mapping[str, Any],
    ) -> list[Any]:
        if len(inputs) + len(of_outputs) != len(backward.core.inputs):
            of_outputs = [x for x in of_outputs if _is_differentiable(x)]
        shared = {
            name: x for name, x in attributes.items() if name in backward.core.attribute_types
        }
        results = backward.overload(*backward.arguments([*inputs, *of_outputs], shared))
        given = [results] if torch.is_tensor(results) else list(results)
        if len(given) == len(inputs):
            return given
        if len(given) != (count := sum(map(_is_differentiable, inputs))):
            raise self._error(
                f"{count} of its inputs are floats, but '{backward.operator.name}' gives "
                f"{len(given)} gradients"
            )
        return [given.pop(0) if _is_differentiable(x) else None for x in inputs]

    def _schema(self) -> str:
        names = [*self.core.inputs, *self.core.attribute_types]
        if len(set(names)) < len(names) or not all(map(_is_plain_name, names)):
            names = [f"argument{i}" for i in range(len(names))]
        types = ["Tensor"] * len(self.core.inputs) + list(self.core.attribute_types.values())
        parameters = ", ".join(map(" ".join, zip(types, names, strict=True)))
        return f"({parameters}) -> ({', '.join(['Tensor'] * len(self.core.outputs))})"

    def _run(self, *arguments: Any) -> Any:
        return _one_or_all(self.operator.run_on_tensors(torch, *self.split(arguments)))

    def _types(self, inputs: Sequence[Any], attributes: dict[str, Any]) -> list[tuple[Any, Any]]:
        def infer(shapes: Any) -> list[tuple[Any, Any]]:
            types = [(name_of(x.dtype), shape) for x, shape in zip(inputs, shapes, strict=True)]
            found = self.core.infer(types, attributes, {"min": torch.sym_min, "max": torch.sym_max})
            return [(getattr(torch, dtype), shape) for dtype, shape in found]

        try:
            return infer([list(x.shape) for x in inputs])
        except UserError:
            # A shape function may need fixed sizes. PyTorch then traces again for other ones.
            return infer([[int(size) for size in x.shape] for x in inputs])

    def _infer(self, *arguments: Any) -> Any:
        inputs, attributes = self.split(arguments)
        types = self._types(inputs, attributes)
        return _one_or_all([inputs[0].new_empty(shape, dtype=dtype) for dtype, shape in types])

    def _lower(self, op: Op, *arguments: Any) -> Value | list[Value]:
        return _one_or_all(ir.apply_custom(op.graph, self.core, *self.split(arguments)))

    def _as_onnx_node(self, *arguments: Any) -> Any:
        if not torch.onnx.is_in_onnx_export():
            return NotImplemented
        inputs, attributes = self.split(arguments)
        dtypes, shapes = zip(*self._types(inputs, attributes), strict=True)
        results = torch.onnx.ops.symbolic_multi_out(
            self.node_type,
            inputs,
            self.for_onnx(attributes),
            dtypes=dtypes,
            shapes=shapes,
            version=1,
        )
        return _one_or_all(results)

    def for_onnx(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """It leaves out the defaults, as ONNX would round those that are floats to float32."""

        def is_default(name: str) -> bool:
            others = {other: x for other, x in attributes.items() if other != name}
            try:
                return bool(self.core.with_defaults(others)[name] == attributes[name])
            except UserError:
                return False

        return {name: x for name, x in attributes.items() if not is_default(name)}

    def _error(self, cause: str) -> UserError:
        return UserError(f"operator '{self.operator.name}': {cause}")


def _is_plain_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def _specialized(x: Any) -> Any:
    """An attribute is a constant of the graph, so PyTorch traces again for another value."""
    if isinstance(x, list | tuple):
        return [_specialized(item) for item in x]
    plain = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}.get(type(x))
    return plain(x) if plain else x


def register(
    operator: Operator, backward: Registered | None = None, domain: str = "custom"
) -> Registered:
    """The name ends in a digest of the code, so no graph or cache mixes up two builds."""
    parts = operator.name, operator.core.identity, backward and backward.name, domain
    digest = hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
    name = f"{re.sub(r'[^0-9A-Za-z]|^[0-9]', '_', operator.name)}_{digest}"
    with _lock:
        if name not in _registered:
            _registered[name] = Registered(name, operator, backward, domain)
        return _registered[name]


# Dynamo traces neither of these. It runs the first, and guards on the operator's identity. It puts
# the second into its graph, where AOTAutograd finds the registered operator.


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def registered_name(operator: Operator) -> str:
    return register(operator).name


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_registered(name: str, /, *inputs: Any, **attributes: Any) -> Any:
    registered = _registered[name]
    return registered.overload(*registered.arguments(inputs, attributes))
