"""Calls the code of a compiled part on PyTorch's tensors."""

import ctypes
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ingot import _core
from ingot.torch._ir import ir
from ingot.torch._part import Part

_TAIL_BYTES = 64


def _in_layout(x: Any, layout: Sequence[int]) -> Any:
    """A copy whose axes lie in that order. It repeats along the others."""
    order = [*(axis for axis in range(x.ndim) if axis not in layout), *layout]
    kept = x[tuple(slice(None if axis in layout else 1) for axis in range(x.ndim))]
    return (
        torch.empty_permuted(kept.shape, order, dtype=x.dtype, device=x.device)
        .copy_(kept)
        .expand(x.shape)
    )


class Function:
    """Takes a list of the part's inputs that are not weights, and then of its outputs."""

    def __init__(self, part: Part, options: Mapping[str, Any], weights: Sequence[Any] = ()) -> None:
        inputs = [port for port in part.inputs if not port.is_weight]
        self._layouts = [port.layout for port in inputs + part.outputs]
        self._is_written = [port.source in part.written for port in inputs] + [True] * len(
            part.outputs
        )
        layouts = [port.layout for port in part.inputs if port.is_weight]
        elements = [
            x.detach()[tuple(slice(None) if axis in layout else 0 for axis in range(x.ndim))]
            .permute([sorted(layout).index(axis) for axis in layout])
            .cpu()
            for x, layout in zip(weights, layouts, strict=True)
        ]
        exchange = torch.Tensor.__dlpack_c_exchange_api__
        self._code = ir.load(
            part.graph, elements, options, torch.get_num_threads(), self._layouts, exchange
        )

    def run(self, tensors: list[Any]) -> None:
        if misplaced := self._code(tensors):
            copies = tensors.copy()
            for i in misplaced:
                copies[i] = _in_layout(tensors[i], self._layouts[i])
            self._code(copies)
            for i in misplaced:
                if self._is_written[i]:
                    tensors[i].copy_(copies[i])


def _tail_of(x: Any) -> Any:
    """A window on the last bytes of a tensor on the CPU. It doesn't keep that memory alive."""
    if not x.is_cpu or not x.numel():
        return ctypes.create_string_buffer(0)
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    span = (last + 1) * x.element_size()
    count = min(span, _TAIL_BYTES)
    return (ctypes.c_char * count).from_address(x.data_ptr() + span - count)


class _Snapshot:
    """Tells whether weights have changed. PyTorch counts no write by a fused optimiser, by batch
    normalisation or through `.data`, but those nearly always reach a tensor's last elements."""

    def __init__(self, weights: Sequence[Any]) -> None:
        self._versions = self._versions_of(weights)
        self._tails = [_tail_of(x) for x in weights]
        self._bytes = [tail.raw for tail in self._tails]

    @staticmethod
    def _versions_of(weights: Sequence[Any]) -> list[tuple[int, int]]:
        return [(x.data_ptr(), 0 if x.is_inference() else x._version) for x in weights]

    def matches(self, weights: Sequence[Any]) -> bool:
        # The addresses come first, since the tail of a weight that has moved is freed memory.
        return self._versions == self._versions_of(weights) and self._bytes == [
            tail.raw for tail in self._tails
        ]


class FrozenFunction:
    """Packs the weights into the code. The instances of one class of modules share a graph, so it
    keeps code for each set of weights, for as long as those live and stay as they are."""

    def __init__(self, part: Part, options: Mapping[str, Any]) -> None:
        self._part, self._options = part, options
        self._variants: dict[tuple[int, ...], tuple[_Snapshot, Function, list[Any]]] = {}

    def run(self, tensors: list[Any], weights: list[Any]) -> None:
        key = tuple(map(id, weights))
        variant = self._variants.get(key)
        if variant is None or not variant[0].matches(weights):
            variants = self._variants
            watchers = [weakref.ref(x, lambda _: variants.pop(key, None)) for x in weights]
            snapshot, code = _Snapshot(weights), Function(self._part, self._options, weights)
            variant = variants[key] = snapshot, code, watchers
        variant[1].run(tensors)


def on_current_stream(run: Callable[..., None]) -> Callable[..., None]:
    def run_on_stream(*arguments: Any) -> None:
        with _core.cuda_stream(torch.cuda.current_stream().cuda_stream):
            run(*arguments)

    return run_on_stream
