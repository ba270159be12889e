"""Keeps AOTAutograd from taking upsampling apart.

PyTorch traces it through decompositions that index every corner of every pixel, whose gradients are
scatters, and whose source positions are not always eager's. No option turns those off, so their
kernels in the Python dispatcher are replaced while a graph is traced, as `torch.export` does.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._C import DispatchKey
from torch._decomp.decompositions import upsample_compute_output_size
from torch._prims_common import suggest_memory_format

from ingot.torch._lowerings.images.upsampling import FILTERS, backward_of

_DECOMPOSING = DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd


def _with_sizes(operator: Any) -> Any:
    """The overload that takes sizes or factors. PyTorch's own would fix symbolic sizes."""

    def call(x: Any, sizes: Any, *rest: Any) -> Any:
        *flags, factors = rest
        sizes = upsample_compute_output_size(x.shape, sizes, factors)
        return operator.default(x, sizes, *flags, *(factors or []))

    return call


def _input_gradient(gradient: Any, output_size: Any, input_size: Any, *_: Any, **__: Any) -> Any:
    layout = suggest_memory_format(gradient)
    return torch.empty(input_size, dtype=gradient.dtype, device="meta", memory_format=layout)


@contextlib.contextmanager
def _kernels(overload: Any, replacements: dict[Any, Any]) -> Iterator[None]:
    def install(kernels: dict[Any, Any]) -> None:
        overload.py_kernels.clear()
        overload.py_kernels.update(kernels)
        overload._dispatch_cache.clear()

    own = dict(overload.py_kernels)
    install({key: kernel for key, kernel in (own | replacements).items() if kernel})
    try:
        yield
    finally:
        install(own)


@contextlib.contextmanager
def upsampling_kept_whole() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for operator in FILTERS:
            for overload, replacements in (
                (operator.vec, dict.fromkeys(_DECOMPOSING, _with_sizes(operator))),
                (operator.default, dict.fromkeys(_DECOMPOSING)),
                (backward_of(operator), {DispatchKey.Meta: _input_gradient}),
            ):
                stack.enter_context(_kernels(overload, replacements))
        yield
