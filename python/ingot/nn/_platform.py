"""From a function of arrays to a model that runs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Unpack

from ingot import _core
from ingot._core import nn as core
from ingot._errors import UserError
from ingot._mesh import Mesh as Mesh
from ingot._options import Options, for_core
from ingot.nn._array import Array, handle_of
from ingot.nn._shape import Shape, shape_of
from ingot.nn._trees import leaves_like, leaves_of, map_leaves, with_leaves
from ingot.nn._weights import Weights, WeightStore


def positional_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return [x for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]


class Trace:
    """What a function does to arguments like these: shapes, tensors, or trees of them."""

    def __init__(self, function: Callable[..., Any], *like: Any) -> None:
        self.arguments = map_leaves(shape_of, like)
        own = [x.name for x in positional_parameters(function)]
        declared = []
        for position, argument in enumerate(self.arguments):
            name = own[position] if position < len(own) else f"input{position}"
            for i, shape in enumerate(leaves_of(argument)):
                declared.append((name if shape is argument else f"{name}.{i}", shape.handle))

        def call(handles: list[Any]) -> list[Any]:
            results = function(*with_leaves(self.arguments, [*map(Array, handles)]))
            outputs = map_leaves(lambda x: Array(handle_of(x)), results)
            self.outputs = map_leaves(shape_of, outputs)
            return [x.handle for x in leaves_of(outputs)]

        self.handle = core.Trace(call, declared)

    @classmethod
    def by_name(cls, function: Callable[..., Any], shapes: Mapping[str, Any]) -> Trace:
        """Takes each argument's shape from `shapes` or its annotation. Plain sizes are float32."""
        parameters = positional_parameters(function)
        if unknown := shapes.keys() - {x.name for x in parameters}:
            raise UserError(f"input_shapes has '{min(unknown)}', which is not an argument")
        like = []
        for parameter in parameters:
            shape = shapes.get(parameter.name, parameter.annotation)
            if not isinstance(shape, Shape | list | tuple):
                if parameter.default is not parameter.empty:
                    break
                raise UserError(f"give the shape of '{parameter.name}' in input_shapes")
            like.append(shape if isinstance(shape, Shape) else Shape("float32", shape))
        return cls(function, *like)


class Model:
    """A module and its weights, which are packed once. It writes to arguments that are assigned to.

    With the trace, it takes and gives the function's own trees. Otherwise it takes their leaves.
    """

    def __init__(
        self, module: _core.Module, weights: Weights | None = None, trace: Trace | None = None
    ) -> None:
        self.module = module
        self._handle = core.Model(module, WeightStore(weights).handle)
        self._trace = trace

    @property
    def weight_bytes(self) -> int:
        """Of the weights that it holds, packed or mapped."""
        return int(self._handle.weight_bytes())

    def __call__(self, *arguments: Any) -> Any:
        if self._trace is None:
            outputs = self._handle.call([*arguments])
            return outputs[0] if len(outputs) == 1 else tuple(outputs)
        try:
            leaves = leaves_like(self._trace.arguments, arguments)
        except (LookupError, TypeError, ValueError):
            raise UserError(f"the model takes arguments like {self._trace.arguments}") from None
        return with_leaves(self._trace.outputs, self._handle.call(leaves))


class Program:
    """Code that was compiled from shapes alone."""

    def __init__(self, module: _core.Module, trace: Trace) -> None:
        self.module, self.trace = module, trace

    def bind(self, weights: Weights | None = None) -> Model:
        return Model(self.module, weights, self.trace)


class Platform:
    """The best device that is present, and the options that `ingot.compile` takes."""

    def __init__(
        self, *, target: str = "auto", threads: int | None = None, **options: Unpack[Options]
    ) -> None:
        self.target, self.threads, self.options = target, threads, options

    @property
    def handle(self) -> Any:
        return core.Platform(for_core(self.target, self.options), self.threads or 0)

    @property
    def device(self) -> str:
        return str(self.handle.device())

    def compile(self, function: Callable[..., Any], *like: Any) -> Program:
        """From shapes alone, unless the compile cache has the result."""
        trace = Trace(function, *like)
        return Program(self.handle.compile(trace.handle), trace)

    def build(self, trace: Trace, weights: Weights | None = None) -> _core.Compiled:
        """For `ingot.Executable`, with the weights baked in if they are given."""
        store = None if weights is None else WeightStore(weights).handle
        compiled: _core.Compiled = self.handle.build(trace.handle, store)
        return compiled
