"""Traces a program again, where the option `input_shapes` changes sizes that it has fixed."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.export import Dim
from torch.utils._pytree import tree_unflatten

from ingot._errors import UserError
from ingot.torch._export.functional import layers_as_loops
from ingot.torch._plan import example_of
from ingot.torch._symbols import typical


def _changes(x: Any, shape: Any) -> bool:
    """A shape of another form is refused later, as it is for any model."""
    return (
        isinstance(x, torch.Tensor)
        and isinstance(shape, list | tuple)
        and len(shape) == x.ndim
        and all(isinstance(new, str) or (isinstance(new, int) and new >= 0) for new in shape)
        and any(
            isinstance(old, int) and old != new for old, new in zip(x.shape, shape, strict=True)
        )
    )


def with_input_shapes(program: Any, shapes: Mapping[str, Any]) -> Any:
    kinds = [spec.kind for spec in program.graph_signature.input_specs]
    inputs = {
        node.name: example_of(node)
        for kind, node in zip(kinds, program.graph.find_nodes(op="placeholder"), strict=True)
        if kind is torch.export.graph_signature.InputKind.USER_INPUT
    }
    if not any(_changes(x, shapes.get(name)) for name, x in inputs.items()):
        return program
    varying = torch.export.ShapesCollection()

    def example(name: str, x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return x
        shape = shapes[name] if _changes(x, shapes.get(name)) else x.shape
        sizes = [
            new if isinstance(new, int) else max(typical(old), 2)
            for old, new in zip(x.shape, shape, strict=True)
        ]
        tensor = torch.zeros(sizes, dtype=x.dtype, device=x.device)
        varying[tensor] = [None if isinstance(new, int) else Dim.DYNAMIC for new in shape]
        return tensor

    examples = [example(name, x) for name, x in inputs.items()]
    args, kwargs = tree_unflatten(examples, program.call_spec.in_spec)
    module = program.module(check_guards=False)
    module.validate_inputs = False
    try:
        with layers_as_loops():
            return torch.export.export(module, args, kwargs, dynamic_shapes=varying)
    except Exception as error:
        raise UserError(
            "the program doesn't hold for these `input_shapes`; export it with `dynamic_shapes`"
        ) from error
