"""Kernels that are written in Python, and classes of them."""

import contextlib
import copy
import functools
import inspect
import json
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from ingot import _core
from ingot._errors import UserError
from ingot._kernels.expressions import UnfinishedClass
from ingot._kernels.reader import read_kernel
from ingot._kernels.requests import Arrangeable, Request, with_requests
from ingot._kernels.source import Source, outer_names
from ingot._kernels.splice import Defined
from ingot._kernels.tuning import checked_seconds, tuned
from ingot._kernels.values import Unsupported, type_named
from ingot._operators import Operator

_Class = TypeVar("_Class", bound=type)
_KERNELS = "__ingot_kernels__"


class Kernel(Defined, Arrangeable):
    """What `@ingot.kernel` gives. Calling it compiles it for this machine, the first time.

    Its `operator` returns the buffers that the kernel writes, as a custom operator does.
    """

    def __init__(self, function: Callable[..., None], surroundings: Mapping[str, Any]) -> None:
        source = Source(function)
        outer = outer_names(function)
        signature = inspect.signature(function)
        parameters = [
            x.replace(annotation=_evaluated(x.annotation, {**outer, **surroundings}, source))
            for x in signature.parameters.values()
        ]
        self._signature = signature.replace(parameters=parameters)
        self.name = source.name
        self.definition = read_kernel(
            source, parameters, _as_once_defined(function, outer, surroundings)
        )
        _core.check_kernel(self.definition)
        functools.update_wrapper(self, function)
        self.operator = _KernelOperator(self)

    def _changed(self, requests: Iterable[Request], nest: tuple[int, ...]) -> Self:
        other = copy.copy(self)
        vars(other).pop("_compiled", None)
        other._requests, other._nest = tuple(requests), nest
        other.definition = with_requests(self.definition, other._requests)
        _core.check_kernel(other.definition)
        other.operator = _KernelOperator(other)
        return other

    def tune(self, /, *arguments: Any, seconds: float = 10) -> "Kernel":
        """The fastest schedule that it finds for these arguments, which it leaves unchanged."""
        unwritten = [False] * len(self._signature.parameters)
        given = [x.detach() if hasattr(x, "detach") else x for x in arguments]
        ordered = _in_order(self.name, self._signature, unwritten, *given)
        return tuned(self, operator.attrgetter("_compiled"), ordered, checked_seconds(seconds))

    @functools.cached_property
    def _compiled(self) -> _core.Function:
        from ingot._options import for_core  # It imports this module.

        compiled = _core.compile_kernels([self.definition], for_core("host", {}))
        function = compiled.jit(False)[self.name]
        written = [x["is_written"] for x in json.loads(self.definition)["buffers"]]
        return function._with_binder(
            functools.partial(_in_order, self.name, self._signature, written)
        )

    if TYPE_CHECKING:

        def __call__(self, /, *arguments: Any, **keywords: Any) -> None: ...

    else:
        # A method would put a frame of Python's into each call, which costs as much as the rest.
        __call__ = property(operator.attrgetter("_compiled"))

    def __repr__(self) -> str:
        return f"<ingot kernel {self.schedule}>"


class _KernelOperator(Operator):
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.name = self.__name__ = kernel.name

    @functools.cached_property
    def core(self) -> _core.Operator:  # type: ignore[override]
        """It is made late, as a kernel that writes no buffer has none."""
        return _core.kernel_operator(self._kernel.definition)

    @property
    def devices(self) -> tuple[str, ...]:
        return ("cpu",)

    def _run(
        self, inputs: list[Any], attributes: dict[str, Any], out: list[Any] | None
    ) -> list[Any]:
        if out is not None:
            raise UserError(f"kernel '{self.name}': to give the outputs' memory, call it directly")
        if not all(hasattr(x, "dtype") for x in inputs):
            raise UserError(f"kernel '{self.name}': its inputs must be arrays")
        described = [(str(x.dtype).removeprefix("torch."), list(x.shape)) for x in inputs]
        types = self.core.infer(described, attributes, {})
        outputs = [np.zeros(shape, dtype) for dtype, shape in types]
        buffers = zip(self.core.inputs + self.core.outputs, inputs + outputs, strict=True)
        given = dict(buffers) | self.core.with_defaults(attributes)
        self._kernel(*(given[name] for name in self._kernel._signature.parameters))
        return outputs

    def _call_on_cuda(self, torch: Any, inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        outputs = self.run_on_tensors(torch, [x.cpu() for x in inputs], attributes)
        return [x.to(inputs[0].device) for x in outputs]

    def __repr__(self) -> str:
        return f"<ingot operator of the kernel {self.name}>"


def _in_order(
    name: str,
    signature: inspect.Signature,
    written: list[bool],
    /,
    *arguments: Any,
    **keywords: Any,
) -> tuple[Any, ...]:
    try:
        bound = signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise UserError(f"kernel '{name}': {error}") from None
    bound.apply_defaults()
    if "torch" in sys.modules and any(getattr(x, "requires_grad", False) for x in bound.args):
        from ingot.torch._autograd import record_writes

        record_writes(name, bound.args, written)
    return bound.args


def _as_once_defined(
    function: Callable[..., None], outer: Mapping[str, Any], surroundings: Mapping[str, Any]
) -> Mapping[str, Any]:
    """A notebook may still hold an older kernel or class of the name that is being defined."""
    names = dict(outer)
    if isinstance(names.get(function.__qualname__), Kernel):
        del names[function.__qualname__]
    if "__qualname__" in surroundings:
        names[surroundings["__qualname__"].rpartition(".")[2]] = UnfinishedClass(**surroundings)
    return names


def _evaluated(annotation: Any, names: dict[str, Any], source: Source) -> Any:
    """Text is the name of a type, or what `from __future__ import annotations` has left."""
    if not isinstance(annotation, str):
        return annotation
    if annotation not in {"bool", "int", "float"}:
        with contextlib.suppress(Unsupported):
            return type_named(annotation).dtype
    try:
        return eval(annotation, names)
    except (NameError, AttributeError, SyntaxError) as error:
        raise source.error(
            source.tree, f"can't evaluate the annotation {annotation}: {error}"
        ) from None


def kernel(function: Callable[..., None]) -> Kernel:
    """Reads a function of buffers and numbers. docs/kernels.md has the language."""
    return Kernel(function, sys._getframe(1).f_locals)


def module(cls: _Class) -> _Class:
    """Marks a class whose kernels compile together, each to a function of its name."""
    members = [
        getattr(cls, name)
        for base in reversed(cls.__mro__)
        for name in vars(base)
        if hasattr(cls, name)
    ]
    kernels = list(dict.fromkeys(x for x in members if isinstance(x, Kernel)))
    if not kernels:
        raise UserError(f"the class {cls.__name__} has no function with @ingot.kernel")
    setattr(cls, _KERNELS, kernels)
    return cls


def kernels_in(source: object) -> list[Kernel]:
    """Of a kernel, a class of them or a list of those. Empty for anything else."""
    if isinstance(source, Kernel):
        return [source]
    if isinstance(source, type):
        return list(getattr(source, _KERNELS, []))
    if not isinstance(source, list | tuple):
        return []
    groups = [kernels_in(item) for item in source]
    if not groups or not all(groups):
        raise UserError("a list to compile holds one or more functions with @ingot.kernel")
    return list(dict.fromkeys(x for group in groups for x in group))
