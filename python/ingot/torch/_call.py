"""Calls the code of a compiled part on PyTorch's tensors."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from ingot import _core
from ingot.torch._ir import ir
from ingot.torch._part import Part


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


class _Variant(NamedTuple):
    # The address and the version of each weight.
    state: list[tuple[int, int]]
    function: Function
    # Each drops the variant when its weight is freed.
    watchers: list[Any]


class FrozenFunction:
    """Packs the weights into the code. The instances of one class of modules share a graph, so it
    keeps code for each set of weights, for as long as those live and stay as they are."""

    def __init__(self, part: Part, options: Mapping[str, Any]) -> None:
        self._part, self._options = part, options
        self._variants: dict[tuple[int, ...], _Variant] = {}

    def run(self, tensors: list[Any], weights: list[Any]) -> None:
        key = tuple(map(id, weights))
        state = [(x.data_ptr(), 0 if x.is_inference() else x._version) for x in weights]
        variant = self._variants.get(key)
        if variant is None or variant.state != state:
            variants = self._variants
            watchers = [weakref.ref(x, lambda _: variants.pop(key, None)) for x in weights]
            variant = variants[key] = _Variant(
                state, Function(self._part, self._options, weights), watchers
            )
        variant.function.run(tensors)


def on_current_stream(run: Callable[..., None], device: Any) -> Callable[..., None]:
    def run_on_stream(*arguments: Any) -> None:
        with _core.cuda_stream(torch.cuda.current_stream(device).cuda_stream):
            run(*arguments)

    return run_on_stream
