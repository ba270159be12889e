import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ingot._core import nn as core
from ingot._errors import Error
from ingot.nn import Array, Platform, Shape, WeightStore
from ingot.nn._array import handle_of
from ingot.nn._platform import positional_parameters
from ingot.nn._shape import as_numpy, shape_of
from ingot.nn._trees import leaves_of, map_leaves
from ingot.nn._weights import Weights


class Mismatch(Error, AssertionError):
    """A result is not what was expected."""


@functools.cache
def env() -> Platform:
    """The platform that all tests share."""
    return Platform()


def expect_close(actual: Any, expected: Any, tolerance: float = 1e-3) -> None:
    """Takes tensors on any device.

    Floats may differ by `tolerance` times the larger, or by half of it. NaN matches NaN, and
    float16 may be compared with bfloat16. All else must be equal.
    """
    if difference := core.describe_difference(as_numpy(actual), as_numpy(expected), tolerance):
        raise Mismatch(difference)


def expect_equal_shapes(actual: Any, expected: Any) -> None:
    """Takes shapes, or what has one. Types and tags count too."""
    if (ours := shape_of(actual)) != (theirs := shape_of(expected)):
        raise Mismatch(f"the shape is {ours}, and {theirs} was expected")


def compile_and_call(
    function: Callable[..., Any],
    *arguments: Any,
    shapes: Sequence[Shape] = (),
    weights: Weights | None = None,
) -> Any:
    """`shapes` give the first arguments tags, or sizes that vary."""
    program = env().compile(function, *shapes, *arguments[len(shapes) :])
    return program.bind(weights)(*map_leaves(as_numpy, arguments))


def check_layer(
    layer: Callable[..., Any],
    weights: Weights | None,
    activations: Weights,
    name: str,
    tolerance: float = 1e-3,
    *,
    outputs: str = "",
) -> None:
    """Feeds NAME.in.0, NAME.in.1 and so on to the layer, and compares what it gives with NAME.out.0
    and so on, or with OUTPUTS.0 and so on.

    A parameter that has a default keeps it.
    """
    fewest = sum(x.default is x.empty for x in positional_parameters(layer))
    takes_any = any(
        x.kind is x.VAR_POSITIONAL for x in inspect.signature(layer).parameters.values()
    )

    def call(handles: list[Any]) -> list[Any]:
        return [handle_of(x) for x in leaves_of(layer(*map(Array, handles)))]

    stores = (WeightStore(x).handle for x in (weights, activations))
    most = sys.maxsize if takes_any else fewest
    failures, notes = core.compare_layer(
        env().handle, call, fewest, most, *stores, name, tolerance, outputs
    )
    for note in notes:
        warnings.warn(note, stacklevel=2)
    if failures:
        raise Mismatch("\n".join(failures))


def check_model(
    model: object,
    weights: Weights | None,
    activations: Weights,
    name: str = "",
    tolerance: float = 1e-3,
) -> list[str]:
    """Checks each layer that has activations, its parts first, and stops at the first that departs.

    A layer's name is the way to it through attributes, lists and dicts. Returns those checked.
    """
    weights, activations = WeightStore(weights), WeightStore(activations)
    checked = []
    for path, layer in _layers(model, name, ()):
        if callable(layer) and "out.0" in activations[path]:
            check_layer(layer, weights, activations, path, tolerance)
            checked.append(path)
    if not checked:
        recorded = ", ".join(activations.names()[:5])
        raise Mismatch(f"no layer of the model has activations, whose names are like: {recorded}")
    return checked


def _layers(layer: object, name: str, around: tuple[int, ...]) -> Iterator[tuple[str, object]]:
    if isinstance(layer, Mapping | list | tuple):
        parts = layer if isinstance(layer, Mapping) else dict(enumerate(layer))
    else:
        parts = {} if inspect.ismodule(layer) else getattr(layer, "__dict__", {})
    for key, part in parts.items():
        if id(part) not in around and not isinstance(part, type):
            yield from _layers(part, f"{name}.{key}" if name else str(key), (*around, id(layer)))
    yield name, layer
