"""Compiles JAX functions."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any

import jax
import numpy as np

from ingot._errors import UserError
from ingot._executable import Executable, compile

__all__ = ["Jitted", "jit"]


@jax.tree_util.register_static
class _Settings:
    """Stands for one state of all the settings that JAX traces under."""


# jax.jit runs this again exactly when it would trace any other function again.
_current_settings = jax.jit(_Settings)


def _is_key(x: Any) -> bool:
    return bool(jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key))


def _type_of(leaf: Any) -> object:
    if type(leaf) is np.ndarray:
        return leaf.shape, leaf.dtype
    if isinstance(leaf, jax.core.Tracer):
        raise UserError(
            "a function from ingot.jax.jit can't be traced; apply jax.grad and jax.vmap to the "
            "function first, and ingot.jax.jit last"
        )
    return leaf.aval if isinstance(leaf, jax.Array) else jax.typeof(leaf)


def _as_result(array: Any, like: Any) -> Any:
    """StableHLO has neither keys nor weak types, so an array gets them back from its trace."""
    if _is_key(like):
        return jax.random.wrap_key_data(array, dtype=like.dtype)
    if like.dtype == jax.dtypes.float0:
        return np.zeros(like.shape, like.dtype)
    if like.weak_type:
        convert = jax.lax.convert_element_type_p.bind
        return convert(array, new_dtype=like.dtype, weak_type=True, sharding=None)
    return array


def text_of(exported: Any) -> str:
    """The module of a `jax.export.Exported`, whose inputs are all the leaves of its arguments."""
    if len(exported.platforms) == 1 and len(exported.module_kept_var_idx) == len(exported.in_avals):
        return str(exported.mlir_module())

    # A call of it chooses the platform, and takes the arguments that the function doesn't use.
    def call(*leaves: Any) -> Any:
        args, kwargs = exported.in_tree.unflatten(leaves)
        return exported.call(*args, **kwargs)

    export = jax.export.export(
        jax.jit(call, keep_unused=True),
        platforms=["cpu" if "cpu" in exported.platforms else exported.platforms[0]],
        disabled_checks=exported.disabled_safety_checks,
    )
    types = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in exported.in_avals]
    return str(export(*types).mlir_module())


class _Variant:
    """The function as compiled for arguments of one structure and one set of types."""

    def __init__(self, traced: Any, target: str) -> None:
        lowered = traced.lower(lowering_platforms=("cpu",))
        self.executable = compile(lowered.as_text(), target)
        self._input_types = [None if _is_key(x) else x.dtype for x in traced.jaxpr.in_avals]
        tree, outputs = jax.tree.structure(lowered.out_info), traced.jaxpr.out_avals
        self._output_count = len(outputs)
        # JAX's own dispatch is its cheapest way to take over NumPy's arrays.
        self._as_results = jax.jit(lambda *arrays: tree.unflatten(map(_as_result, arrays, outputs)))

    def __call__(self, leaves: list[Any]) -> Any:
        given = self.executable["main"](
            *(
                np.asarray(jax.random.key_data(x) if dtype is None else x, dtype)
                for x, dtype in zip(leaves, self._input_types, strict=True)
            )
        )
        return self._as_results(*([given] if self._output_count == 1 else given or ()))


class Jitted:
    """A function that is compiled for each new structure, shapes and types of its arguments."""

    def __init__(
        self, function: Callable[..., Any], numbers: list[int], names: list[str], target: str
    ) -> None:
        functools.update_wrapper(self, function)
        # As in JAX, an argument is static however it is passed.
        if numbers or names:
            parameters = inspect.signature(function).parameters.values()
            either = {
                i: x.name for i, x in enumerate(parameters) if x.kind is x.POSITIONAL_OR_KEYWORD
            }
            numbers += [i for i, name in either.items() if name in names]
            names += [name for i, name in either.items() if i in numbers]
        self._function = function
        self._static = {*numbers, *names}
        self._target = target
        self._variants = weakref.WeakKeyDictionary[_Settings, dict[object, _Variant]]()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if jax.config.jax_disable_jit:
            return self._function(*args, **kwargs)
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
        static |= {i: x for i, x in enumerate(args) if i - len(args) in self._static}
        leaves, tree = jax.tree.flatten([None if name in static else x for name, x in named])
        key = (
            tree,
            *kwargs,
            *((type(x), x) for x in static.values()),
            *map(_type_of, leaves),
        )
        variants = self._variants.setdefault(_current_settings(), {})
        try:
            variant = variants.get(key)
        except TypeError as error:
            raise UserError(f"a static argument must be hashable: {error}") from None
        if variant is not None:
            return variant, leaves

        def of_leaves(*traced: Any) -> Any:
            values = [
                static.get(name, x)
                for (name, _), x in zip(named, tree.unflatten(traced), strict=True)
            ]
            # Under jax.jit, a function gets its keywords in the order of their names.
            keywords = dict(sorted(zip(kwargs, values[len(args) :], strict=True)))
            return self._function(*values[: len(args)], **keywords)

        traced = jax.jit(of_leaves, keep_unused=True).trace(*leaves)
        if any(isinstance(x, jax.Ref) for x in (*leaves, *traced.jaxpr.consts)):
            raise UserError("ingot.jax.jit can't reach a jax.Ref outside the function; pass arrays")
        return variants.setdefault(key, _Variant(traced, self._target)), leaves


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Iterable[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    target: str = "host",
) -> Any:
    """Stands in for `jax.jit`: takes and gives pytrees. Without a function, gives a decorator.

    An argument that is donated stays as it is.
    """
    numbers = [static_argnums] if isinstance(static_argnums, int) else [*(static_argnums or ())]
    names = [static_argnames] if isinstance(static_argnames, str) else [*(static_argnames or ())]

    def decorate(function: Callable[..., Any]) -> Jitted:
        # JAX refuses the positions and names that the function lacks.
        jax.jit(function, static_argnums=numbers, static_argnames=names)
        return Jitted(function, [*numbers], [*names], target)

    return decorate if function is None else decorate(function)
