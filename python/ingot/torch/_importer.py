"""Builds a graph from calls of ATen's operators, which are given on PyTorch's fake tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode

from ingot._errors import UserError
from ingot.torch._complex import PART_TYPES, Complex, as_complex, stacked, unstacked
from ingot.torch._foreach import foreach_decomposition
from ingot.torch._ir import Unsupported, Value, ir
from ingot.torch._lowerings.complex_numbers import complex_lowering, has_complex
from ingot.torch._lowerings.table import (
    COMPLEX_LOWERINGS,
    LOWERINGS,
    Lowering,
    Op,
    Surroundings,
    Type,
    converted,
    name_of,
    storage_of,
)
from ingot.torch._symbols import SYMBOLIC, Symbols

_DTYPES = {
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bool", "bfloat16", "float16", "float32", "float64", *PART_TYPES),
}

_INTEGERS = {"int", "Optional[int]", "List[int]", "Optional[List[int]]"}

# The type of an operator's result tells all that these keywords do.
_TOLD_BY_RESULT = {
    *("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "requires_grad")
}


def can_try(target: Any) -> bool:
    """Whether an operator has a lowering or a decomposition. Its arguments may still be refused."""
    return (
        target in LOWERINGS or target in COMPLEX_LOWERINGS or _decomposition_of(target) is not None
    )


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


def _with_new_storage(result: Any, args: Sequence[Any]) -> dict[int, Any]:
    given = {storage_of(x) for x in tensors_in(args) if x.layout == torch.strided}
    return {storage_of(x): x for x in tensors_in(result) if storage_of(x) not in given}


def _out_of_place(target: Any) -> Any:
    """Such as `add` for `add_`. It is None for an operator that does more than write elements."""
    name = target.overloadpacket.__name__
    if (
        not name.endswith("_")
        or name.startswith("_foreach")
        or torch.Tag.inplace_view in target.tags
    ):
        return None
    return getattr(getattr(torch.ops.aten, name[:-1], None), target._overloadname, None)


class _Decomposing(TorchDispatchMode):  # type: ignore[misc]
    """Hands the operators that a decomposition calls to the importer."""

    def __init__(self, importer: "Importer") -> None:
        super().__init__()
        self._importer = importer
        # The storages that the decomposition has made and taken no view of. Each has the tensors
        # that stand for it, which are several as PyTorch detaches what a factory returns.
        self._writable: dict[int, list[Any]] = {}

    def __torch_dispatch__(
        self, target: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if target._schema.is_mutable:
            return self._write(target, args, kwargs or {})
        result = target(*args, **(kwargs or {}))
        # The others only ask for a tensor's sizes, or its device.
        if tensors_in(result) or not target._schema.returns:
            self._importer.call(target, args, kwargs or {}, result)
        for x in tensors_in(result):
            same = self._writable.pop(storage_of(x), None)
            if same and target is torch.ops.aten.detach.default:
                self._writable[storage_of(x)] = [*same, x]
        self._writable |= {key: [x] for key, x in _with_new_storage(result, args).items()}
        return result

    def _write(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Gives a tensor a new value. A view of it would keep the old one, so it may have none."""
        x, functional = args[0], _out_of_place(target)
        if functional is None or storage_of(x) not in self._writable:
            raise Unsupported(f"its decomposition calls {target} on memory that may be shared")
        result = functional(*args, **kwargs)
        self._importer.call(functional, args, kwargs, result)
        for each in self._writable[storage_of(x)]:
            self._importer.bind(each, self._importer.value_of(result))
        return x


class Importer:
    def __init__(self, symbols: Symbols, lowerings: Mapping[Any, Lowering] = LOWERINGS) -> None:
        self.graph, self.symbols = symbols.graph, symbols
        self.surroundings = Surroundings()
        self._lowerings = lowerings
        # Each entry holds its tensor too, so that no other takes its id.
        self._values: dict[int, tuple[Any, Value]] = {}
        self._decomposing: list[Any] = []

    def type_of(self, x: Any) -> Type:
        if x.layout != torch.strided or x.is_nested:
            raise Unsupported("a tensor is sparse or nested")
        if name_of(x.dtype) not in _DTYPES or x.device.type not in ("cpu", "cuda"):
            raise Unsupported(f"a tensor has the type {name_of(x.dtype)} on the device {x.device}")
        return Type(name_of(x.dtype), [self.symbols.size(size) for size in x.shape])

    def add_input(self, name: str, wanted: Type, is_weight: bool = False) -> tuple[Value, Any]:
        """Gives the port, and the value that it holds. A complex one has a last axis of parts."""
        if wanted.dtype not in PART_TYPES:
            port = self.graph.add_input(name, wanted.dtype, wanted.shape, is_weight)
            return port, port
        port = self.graph.add_input(name, PART_TYPES[wanted.dtype], [*wanted.shape, 2], is_weight)
        return port, unstacked(port, -1)

    @staticmethod
    def as_port(value: Value | Complex) -> Value:
        """What an output holds for a value."""
        return stacked(value, -1) if isinstance(value, Complex) else value

    def bind(self, example: Any, value: Any) -> None:
        """Makes a value stand for a tensor, or each of several for one of a list."""
        if isinstance(example, list | tuple):
            for each in zip(example, value, strict=True):
                self.bind(*each)
        elif value is None and id(example) in self.surroundings.unread:
            self._values[id(example)] = example, None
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
            value = self.graph.constant(elements.detach().cpu().resolve_conj().resolve_neg())
        return unstacked(value, -1) if x.is_complex() else value

    def call(
        self, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
    ) -> None:
        """Binds `result`, which PyTorch has inferred. The arguments must be bound."""
        tensors = tensors_in(result)
        if tensors and all(_is_empty(x) for x in tensors):
            for x in tensors:
                self.bind(x, self.graph.full([], 0, "bool"))
            return
        lowering = self._lowerings.get(target)
        if has_complex([args, list(kwargs.values()), result]):
            lowering = complex_lowering(target, lowering)
        try:
            if lowering is not None:
                self.bind(result, self._lower(lowering, target, args, kwargs, result))
            else:
                self.bind(result, self._decompose(target, args, kwargs, result))
        except (UserError, TypeError) as error:
            # The builder refuses a size that is chosen at run time where it needs a fixed one.
            raise Unsupported(str(error).partition("\n")[0]) from error
        self.surroundings.storages |= _with_new_storage(result, args)

    def _lower(
        self,
        lowering: Lowering,
        target: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        result: Any,
    ) -> Any:
        positional, operands, keywords = [], [], {}
        for i, declared in enumerate(target._schema.arguments):
            given = args[i] if i < len(args) else kwargs.get(declared.name, declared.default_value)
            if not declared.kwarg_only:
                positional.append(given)
                operands.append(self._argument(declared, given))
            elif declared.name not in _TOLD_BY_RESULT:
                keywords[declared.name] = self._argument(declared, given)
        op = Op(self.graph, self.type_of, positional, result, self.surroundings)
        return lowering(op, *operands, **keywords)

    def _argument(self, declared: Any, given: Any) -> Any:
        """What the schema calls an integer is a size, even if it may be negative."""

        def as_size(x: Any) -> Any:
            if isinstance(x, list):
                return [as_size(item) for item in x]
            return ir.bind_integer(x, declared.name) if isinstance(x, ir.Value) else x

        value = self.value_of(given)
        return as_size(value) if str(declared.type) in _INTEGERS else value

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
                # Some decompositions change a list of theirs, and those of a graph are immutable.
                own = [list(x) if isinstance(x, list) else x for x in args]
                decomposed = decomposition(*own, **kwargs)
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
        if wanted.dtype in PART_TYPES:
            real = Type(PART_TYPES[wanted.dtype], wanted.shape)
            return Complex(
                *(self._conformed(part, real) for part in ([x, x] if x is None else as_complex(x)))
            )
        if 0 in wanted.shape:
            return self.graph.full(wanted.shape, 0, wanted.dtype)
        if not isinstance(x, ir.Value) or x.rank > len(wanted.shape):
            raise Unsupported("a result is not what PyTorch expects")
        x = converted(x, wanted.dtype)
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
