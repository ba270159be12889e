"""Compiles JAX functions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any

import jax
import numpy as np

from ingot._errors import UserError
from ingot._executable import Executable, compile

__all__ = ["Jitted", "jit"]

# JAX's own dispatch is its cheapest way to take over NumPy's arrays, and it copies none.
_as_jax_arrays = jax.jit(lambda *arrays: arrays)


def _is_key(x: Any) -> bool:
    return bool(jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key))


def _type_of(leaf: Any) -> object:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.shape, leaf.dtype
    if isinstance(leaf, jax.core.Tracer):
        raise UserError(
            "a function from ingot.jax.jit can't be traced; apply jax.grad and jax.vmap to the "
            "function first, and ingot.jax.jit last"
        )
    return leaf.aval if isinstance(leaf, jax.Array) else type(leaf)


class _Variant:
    """The function as compiled for arguments of one structure and one set of types."""

    def __init__(self, traced: Any, target: str) -> None:
        lowered = traced.lower(lowering_platforms=("cpu",))
        self.executable = compile(lowered.as_text(), target)
        self._input_types = [None if _is_key(x) else x.dtype for x in traced.jaxpr.in_avals]
        self._output_tree = jax.tree.structure(lowered.out_info)
        self._key_types = {i: x.dtype for i, x in enumerate(traced.jaxpr.out_avals) if _is_key(x)}

    def __call__(self, leaves: list[Any]) -> Any:
        given = self.executable["main"](
            *(
                np.asarray(jax.random.key_data(x) if dtype is None else x, dtype)
                for x, dtype in zip(leaves, self._input_types, strict=True)
            )
        )
        count = self._output_tree.num_leaves
        results = list(_as_jax_arrays(*([given] if count == 1 else given or ())))
        for position, dtype in self._key_types.items():
            results[position] = jax.random.wrap_key_data(results[position], dtype=dtype)
        return self._output_tree.unflatten(results)


class Jitted:
    """A function that is compiled for each new structure, shapes and types of its arguments."""

    def __init__(
        self, function: Callable[..., Any], numbers: list[int], names: list[str], target: str
    ) -> None:
        functools.update_wrapper(self, function)
        # As in JAX, an argument is static however it is passed.
        if numbers or names:
            parameters = list(inspect.signature(function).parameters)
            numbers = [i % len(parameters) if i < 0 else i for i in numbers]
            numbers += [parameters.index(x) for x in names if x in parameters]
            names += [parameters[i] for i in numbers if i < len(parameters)]
        self._function = function
        self._static = {*numbers, *names}
        self._target = target
        self._variants: dict[object, _Variant] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        variant, leaves = self._find(args, kwargs)
        return variant(leaves)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def compile(self, *args: Any, **kwargs: Any) -> Executable:
        """For arguments like these. Its inputs and outputs are the leaves of the pytrees."""
        return self._find(args, kwargs)[0].executable

    def _find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[_Variant, list[Any]]:
        named = [*enumerate(args), *kwargs.items()]
        static = {name: x for name, x in named if name in self._static}
        leaves, tree = jax.tree.flatten([None if name in static else x for name, x in named])
        key = (
            tree,
            jax.config.jax_enable_x64,
            *kwargs,
            *((type(x), x) for x in static.values()),
            *map(_type_of, leaves),
        )
        try:
            variant = self._variants.get(key)
        except TypeError as error:
            raise UserError(f"a static argument must be hashable: {error}") from None
        if variant is not None:
            return variant, leaves

        def of_leaves(*traced: Any) -> Any:
            values = [
                static.get(name, x)
                for (name, _), x in zip(named, tree.unflatten(traced), strict=True)
            ]
            keywords = dict(zip(kwargs, values[len(args) :], strict=True))
            return self._function(*values[: len(args)], **keywords)

        variant = _Variant(jax.jit(of_leaves, keep_unused=True).trace(*leaves), self._target)
        return self._variants.setdefault(key, variant), leaves


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    target: str = "host",
) -> Any:
    """Stands in for `jax.jit`: takes and gives pytrees. Without a function, gives a decorator."""
    numbers = [static_argnums] if isinstance(static_argnums, int) else [*static_argnums]
    names = [static_argnames] if isinstance(static_argnames, str) else [*static_argnames]

    def decorate(function: Callable[..., Any]) -> Jitted:
        return Jitted(function, [*numbers], [*names], target)

    return decorate if function is None else decorate(function)
