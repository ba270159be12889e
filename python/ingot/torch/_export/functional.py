"""Brings a program to the form that AOTAutograd gives the backend: no operator is in place, and
none is a mere composition of others."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch._export.utils import _collect_all_valid_cia_ops, _get_decomp_for_cia
from torch.nn.attention import SDPBackend, sdpa_kernel

from ingot._errors import UserError
from ingot.torch._export.recurrent import LAYERS
from ingot.torch._importer import tensors_in
from ingot.torch._lowerings.table import LOWERINGS, aten
from ingot.torch._tracing import upsampling_kept_whole


def _is_mask(index: Any) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _as_positions(indices: Any) -> list[Any]:
    return [y for x in indices for y in (x.nonzero().unbind(1) if _is_mask(x) else [x])]


def _index(x: Any, indices: Any) -> Any:
    return aten.index(x, _as_positions(indices)) if any(map(_is_mask, indices)) else NotImplemented


def _index_put(x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    """One number under one mask needs no positions."""
    is_fill = values.ndim == 0 and sum(index is not None for index in indices) == 1
    if is_fill or not any(map(_is_mask, indices)):
        return NotImplemented
    return aten.index_put(x, _as_positions(indices), values, accumulate)


@contextlib.contextmanager
def layers_as_loops() -> Iterator[None]:
    """PyTorch unrolls recurrent layers in its dispatcher, before it looks at the given table."""
    keys = torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd
    places = [(torch._decomp.decomposition_table, x, LAYERS[x]) for x in LAYERS]
    places += [(x.py_kernels, key, LAYERS[x]) for x in LAYERS for key in keys]

    def install(entries: list[Any]) -> None:
        for table, key, kernel in entries:
            table[key] = kernel
        for operator in LAYERS:
            operator._dispatch_cache.clear()

    usual = [(table, key, table[key]) for table, key, _ in places]
    install(places)
    try:
        yield
    finally:
        install(usual)


def functional(program: Any) -> Any:
    # PyTorch keeps its first answer, so this comes before any kernel is replaced.
    composed = [x for x in _collect_all_valid_cia_ops() if x not in LOWERINGS]
    inputs = [x.meta.get("val") for x in program.graph.find_nodes(op="placeholder")]
    with contextlib.ExitStack() as stack:
        stack.enter_context(layers_as_loops())
        stack.enter_context(upsampling_kept_whole())
        table = {operator: _get_decomp_for_cia(operator) for operator in composed}
        table |= LAYERS | {aten.index.Tensor: _index, aten.index_put.default: _index_put}
        # These are about PyTorch's own internals.
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        if any(x.is_cuda for x in tensors_in(inputs)):
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        try:
            return program.run_decompositions(table)
        except Exception as error:
            raise UserError(f"PyTorch can't decompose the program: {error}") from error
