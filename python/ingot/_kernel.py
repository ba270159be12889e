"""Kernels that are written in Python, and classes of them."""

import builtins
import contextlib
import functools
import inspect
import operator
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from ingot import _core
from ingot._errors import UserError
from ingot._kernel_reader import read_kernel
from ingot._kernel_source import Source
from ingot._kernel_values import Unsupported, type_named

_Class = TypeVar("_Class", bound=type)
_KERNELS = "__ingot_kernels__"


class Kernel:
    """What `@ingot.kernel` gives. Calling it compiles it for this machine, the first time."""

    def __init__(self, function: Callable[..., None], surroundings: Mapping[str, Any]) -> None:
        source = Source(function)
        outer = ChainMap(_enclosing_values(function), function.__globals__, vars(builtins))
        self._signature = inspect.signature(function)
        parameters = [
            x.replace(annotation=_evaluated(x.annotation, {**outer, **surroundings}, source))
            for x in self._signature.parameters.values()
        ]
        self.name = source.name
        self.definition = read_kernel(source, parameters, outer)
        _core.check_kernel(self.definition)
        functools.update_wrapper(self, function)

    @functools.cached_property
    def _compiled(self) -> _core.Function:
        function = _core.compile_kernels([self.definition], "host", None).jit(False)[self.name]
        return function._with_binder(functools.partial(_in_order, self.name, self._signature))

    if TYPE_CHECKING:

        def __call__(self, /, *arguments: Any, **keywords: Any) -> None: ...

    else:
        # A method would put a frame of Python's into each call, which costs as much as the rest.
        __call__ = property(operator.attrgetter("_compiled"))

    def __repr__(self) -> str:
        return f"<ingot kernel {self.name}>"


def _in_order(
    name: str, signature: inspect.Signature, /, *arguments: Any, **keywords: Any
) -> tuple[Any, ...]:
    try:
        bound = signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise UserError(f"kernel '{name}': {error}") from None
    bound.apply_defaults()
    return bound.args


def _enclosing_values(function: Callable[..., None]) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            values[name] = cell.cell_contents
    return values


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
