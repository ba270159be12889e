"""PyTorch's own table of operators, with their sample inputs."""

import functools
import random
import warnings
import zlib
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

TOLERANCES = {torch.bfloat16: 2e-2, torch.float16: 2e-3}
TOLERANCE = 1e-4

# `torch.manual_seed` formats the whole stack for each kind of device, and each sample calls it.
_seed = torch.default_generator.manual_seed


@functools.cache
def table():
    """Without the operators that exist only for CUDA."""
    with warnings.catch_warnings(action="ignore"):
        from torch.testing._internal.common_methods_invocations import op_db

    return {info.full_name: info for info in op_db if not info.name.startswith("jiterator")}


def names(dtype):
    return [name for name, info in table().items() if info.supports_dtype(dtype, "cpu")]


def samples(name, dtype, most=None, largest=None):
    """Pairs of a function and its tensors. They need gradients if the operator has those.

    Samples with an input of more than `largest` elements are left out, unless all have one.
    """
    info = table()[name]
    is_differentiable = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    requires_grad = is_differentiable and dtype.is_floating_point
    _seed(0)
    # A sample may draw from the generator, so each is made before any runs.
    with mock.patch("torch.manual_seed", _seed):
        every = list(info.sample_inputs("cpu", dtype, requires_grad=requires_grad))
    if largest is not None:
        every = [x for x in every if _largest_input(x) <= largest] or every
    if most is not None and len(every) > most:
        every = random.Random(zlib.crc32(name.encode())).sample(every, most)
    return [_as_function(info.op, (x.input, *x.args), x.kwargs) for x in every]


def _largest_input(sample):
    leaves = tree_leaves([sample.input, sample.args])
    return max((x.numel() for x in leaves if isinstance(x, torch.Tensor)), default=0)


def _as_function(operator, args, kwargs):
    def is_tensors(x):
        return isinstance(x, torch.Tensor) or (
            isinstance(x, list | tuple) and any(isinstance(item, torch.Tensor) for item in x)
        )

    places = [i for i, x in enumerate(args) if is_tensors(x)]
    keywords = [name for name, x in kwargs.items() if is_tensors(x)]

    def function(*tensors):
        positional = list(args)
        for i, x in zip(places, tensors[: len(places)], strict=True):
            positional[i] = x
        return operator(
            *positional, **kwargs | dict(zip(keywords, tensors[len(places) :], strict=True))
        )

    return function, [args[i] for i in places] + [kwargs[name] for name in keywords]


def _copy(x):
    """With the same strides, and the same elements around it."""
    if x.layout != torch.strided:
        return x.detach().clone().requires_grad_(x.requires_grad)
    copy = torch.empty(0, dtype=x.dtype)
    copy.set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
    return copy.requires_grad_(x.requires_grad)


def in_float64(tree):
    def widened(x):
        if not x.is_floating_point():
            return x
        return x.detach().double().requires_grad_(x.requires_grad)

    return tree_map_only(torch.Tensor, widened, tree)


def run(function, tensors, gradient_dtype=None):
    """Gives the results, the inputs as they are afterwards, and the inputs' gradients.

    The gradients of the results are rounded to `gradient_dtype`, if there is one.
    """
    tensors = tree_map_only(torch.Tensor, _copy, tensors)
    _seed(1)
    results = function(*tensors)
    outputs, inputs = (
        [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor) and x.requires_grad]
        for tree in (results, tensors)
    )
    gradients = []
    if inputs and outputs:
        seeded = torch.Generator().manual_seed(2)
        given = [
            torch.randn(x.shape, generator=seeded).to(gradient_dtype or x.dtype).to(x.dtype)
            for x in outputs
        ]
        gradients = torch.autograd.grad(outputs, inputs, given, allow_unused=True)
    return tree_leaves([results, tensors, gradients])


def assert_alike(got, wanted, dtype=None, exact=None):
    """The tolerance is that of `dtype` or of the result, whichever is narrower.

    `exact` computes the result in float64. If it is given, an element may differ by more, but only
    where it is at least as close to that as the wanted one is.
    """
    if not isinstance(wanted, torch.Tensor):
        torch.testing.assert_close(got, wanted, equal_nan=True)
    elif not (wanted.is_floating_point() or wanted.is_complex()):
        torch.testing.assert_close(got, wanted, rtol=0, atol=0)
    else:
        tolerance = max(TOLERANCES.get(x, TOLERANCE) for x in (dtype, wanted.dtype))
        sizes = wanted.detach().to_dense().abs()
        typical = sizes[sizes.isfinite()].median().nan_to_num().item()
        limits = {"rtol": tolerance, "atol": tolerance * max(typical, 1), "equal_nan": True}
        try:
            torch.testing.assert_close(got, wanted, **limits)
        except AssertionError:
            if exact is None or (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
                raise
            truth = exact()
            is_closer = truth.isfinite() & ((got - truth).abs() <= (wanted - truth).abs())
            torch.testing.assert_close(torch.where(is_closer, wanted, got), wanted, **limits)
