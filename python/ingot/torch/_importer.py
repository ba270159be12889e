"""Builds a graph from calls of ATen's operators, which are given on PyTorch's fake tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode

from ingot._errors import UserError
from ingot.torch._foreach import foreach_decomposition
from ingot.torch._ir import Unsupported, Value, ir
from ingot.torch._lowerings.table import LOWERINGS, Lowering, Op, Type, name_of
from ingot.torch._symbols import SYMBOLIC, Symbols

_DTYPES = {
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bool", "bfloat16", "float16", "float32", "float64"),
}

# The type of an operator's result tells all that these keywords do.
_TOLD_BY_RESULT = {
    *("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "requires_grad")
}


def can_try(target: Any) -> bool:
    """Whether an operator has a lowering or a decomposition. Its arguments may still be refused."""
    return target in LOWERINGS or _decomposition_of(target) is not None


def _decomposition_of(target: Any) -> Any:
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return None
    if for_each := foreach_decomposition(target):
        return for_each
    return decomposition_table.get(target, target.decompose if target._can_decompose() else None)


def tensors_in(x: Any) -> list[Any]:
    if isinstance(x, list | tuple):
        return [tensor for item in x for tensor in tensors_in(item)]
    return [x] if isinstance(x, torch.Tensor) else []


class _Decomposing(TorchDispatchMode):  # type: ignore[misc]
    """Hands the operators that a decomposition calls to the importer."""

    def __init__(self, importer: "Importer") -> None:
        super().__init__()
        self._importer = importer

    def __torch_dispatch__(
        self, target: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = target(*args, **(kwargs or {}))
        # The others only ask for a tensor's sizes, or its device.
        if tensors_in(result) or not target._schema.returns:
            self._importer.call(target, args, kwargs or {}, result)
        return result


class Importer:
    def __init__(self, symbols: Symbols, lowerings: Mapping[Any, Lowering] = LOWERINGS) -> None:
        self.graph, self.symbols = symbols.graph, symbols
        self._lowerings = lowerings
        # Each entry holds its tensor too, so that no other takes its id.
        self._values: dict[int, tuple[Any, Value]] = {}
        self._decomposing: list[Any] = []

    def type_of(self, x: Any) -> Type:
        if x.layout != torch.strided or x.is_nested or x.is_conj() or x.is_neg():
            raise Unsupported("a tensor is sparse, nested or lazily negated")
        if name_of(x.dtype) not in _DTYPES or x.device.type not in ("cpu", "cuda"):
            raise Unsupported(f"a tensor has the type {name_of(x.dtype)} on the device {x.device}")
        return Type(name_of(x.dtype), [self.symbols.size(size) for size in x.shape])

    def bind(self, example: Any, value: Any) -> None:
        """Makes a value stand for a tensor, or each of several for one of a list."""
        if isinstance(example, list | tuple):
            for each in zip(example, value, strict=True):
                self.bind(*each)
        elif isinstance(example, torch.Tensor):
            self._values[id(example)] = example, self._conformed(value, self.type_of(example))

    def value_of(self, x: Any) -> Any:
        """Of an operator's argument or result."""
        if isinstance(x, list | tuple):
            return [self.value_of(item) for item in x]
        if not isinstance(x, torch.Tensor):
            return self.symbols.number(x) if isinstance(x, SYMBOLIC) else x
        if id(x) not in self._values:
            self.bind(x, self.constant(x))
        return self._values[id(x)][1]

    def constant(self, x: Any) -> Value:
        self.type_of(x)
        elements = x.constant if isinstance(x, FakeTensor) else x
        if elements is None:
            raise Unsupported("it makes a tensor in a way that can't be followed")
        with unset_fake_temporarily():
            return self.graph.constant(elements.detach().cpu())

    def call(
        self, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
    ) -> None:
        """Binds `result`, which PyTorch has inferred. The arguments must be bound."""
        tensors = tensors_in(result)
        if tensors and all(_is_empty(x) for x in tensors):
            for x in tensors:
                self.bind(x, self.graph.full([], 0, self.type_of(x).dtype))
            return
        try:
            if target in self._lowerings:
                self.bind(result, self._lower(target, args, kwargs, result))
            else:
                self.bind(result, self._decompose(target, args, kwargs, result))
        except (UserError, TypeError) as error:
            # The builder refuses a size that is chosen at run time where it needs a fixed one.
            raise Unsupported(str(error).partition("\n")[0]) from error

    def _lower(
        self, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
    ) -> Any:
        positional, keywords = [], {}
        for i, declared in enumerate(target._schema.arguments):
            given = args[i] if i < len(args) else kwargs.get(declared.name, declared.default_value)
            if not declared.kwarg_only:
                positional.append(given)
            elif declared.name not in _TOLD_BY_RESULT:
                keywords[declared.name] = self.value_of(given)
        op = Op(self.graph, self.type_of, positional, result)
        return self._lowerings[target](op, *self.value_of(positional), **keywords)

    def _decompose(
        self, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
    ) -> Any:
        decomposition = _decomposition_of(target)
        fakes = [x for x in tensors_in([result, args]) if isinstance(x, FakeTensor)]
        call = target, [(x.dtype, x.ndim) for x in fakes]
        if decomposition is None or not fakes or call in self._decomposing:
            raise Unsupported(f"Ingot has no {target}")
        self._decomposing.append(call)
        try:
            with (
                fakes[0].fake_mode,
                enable_python_dispatcher(),
                torch.no_grad(),
                _Decomposing(self),
            ):
                decomposed = decomposition(*args, **kwargs)
        except Unsupported:
            raise
        except Exception as error:
            # Decompositions refuse the cases that they lack in many ways.
            raise Unsupported(f"PyTorch can't decompose it: {error}".partition("\n")[0]) from error
        finally:
            self._decomposing.pop()
        if decomposed is NotImplemented:
            raise Unsupported(f"Ingot has no {target} for these arguments")
        return self.value_of(decomposed)

    def _conformed(self, x: Value | None, wanted: Type) -> Value:
        """Sizes take PyTorch's form, so that those that it knows to be equal are equal here."""
        if 0 in wanted.shape:
            return self.graph.full(wanted.shape, 0, wanted.dtype)
        if x is None or x.rank > len(wanted.shape):
            raise Unsupported("a result is not what PyTorch expects")
        x = x.cast(wanted.dtype)
        shape, first = x.shape, len(wanted.shape) - x.rank
        if shape == wanted.shape:
            return x
        for size, expected in zip(shape, wanted.shape[first:], strict=True):
            if size != 1:
                self.graph.require_equal(size, expected, "a size is not what PyTorch expects")
        return ir.view(
            x,
            wanted.shape,
            lambda i: [0 if size == 1 else i[first + k] for k, size in enumerate(shape)],
        )


def _is_empty(x: Any) -> bool:
    return any(isinstance(size, int) and size == 0 for size in x.shape)
