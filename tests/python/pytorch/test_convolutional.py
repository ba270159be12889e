"""Convolutional networks under torch.compile, at sizes and in graphs that PyTorch's table lacks."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.nn import functional

from aten_calls import calls_made_by, check_call
from ingot.torch import fallbacks


def step(function, model, x):
    x = x.clone().requires_grad_()
    model.zero_grad()
    y = function(x)
    (y * torch.linspace(-1, 2, y.numel()).sin().view(y.shape)).sum().backward()
    return [y, x.grad, *(p.grad for p in model.parameters()), *model.buffers()]


def assert_trains_alike(model, *batches, **options):
    reference = copy.deepcopy(model).double()
    compiled = torch.compile(model, backend="ingot", **options)
    for x in batches:
        both = step(compiled, model, x), step(reference, reference, x.double())
        for got, wanted in zip(*both, strict=True):
            assert got.stride() == wanted.stride()
            assert (got - wanted).abs().max() <= 1e-4 * wanted.abs().max()


def test_layers_that_are_large_enough_for_winograd():
    model = nn.Sequential(
        nn.Conv2d(3, 64, 5, 2, 2, bias=False),
        nn.BatchNorm2d(64),
        nn.SiLU(),
        nn.Conv2d(64, 80, 3, padding=1),
        nn.GroupNorm(5, 80),
        nn.Conv2d(80, 80, 3, 2, 1, groups=80),
        nn.Conv2d(80, 32, 1, 2),
    )
    assert_trains_alike(model, torch.randn(6, 3, 60, 54))
    assert not fallbacks()


def test_any_size_of_batch_and_image():
    model = nn.Sequential(
        nn.Conv2d(2, 8, 3, 2, 1, bias=False),
        nn.BatchNorm2d(8),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(8, 4, 3, 2),
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        nn.AdaptiveAvgPool2d(3),
    )
    assert_trains_alike(model, torch.randn(3, 2, 21, 26), torch.randn(5, 2, 30, 19), dynamic=True)
    assert not fallbacks()


@torch.library.custom_op("convolutional::strided_product", mutates_args=())
def strided_product(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    assert x.is_contiguous()
    return x * y


strided_product.register_fake(lambda x, y: torch.empty_like(x))
strided_product.register_autograd(
    lambda context, gradient: tuple(strided_product(x, gradient) for x in context.saved_tensors),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs[::-1]),
)


def test_saved_images_keep_their_channels_last_but_eager_nodes_do_not_see_that():
    class Model(nn.Conv2d):
        def forward(self, x):
            y = super().forward(x)
            return strided_product(y, y.sin())

    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        assert_trains_alike(Model(2, 4, 3), torch.randn(2, 2, 7, 8))
    assert any(x.shape == (2, 4, 5, 6) and x.stride(1) == 1 for x in saved)


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: functional.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        lambda x: functional.max_pool2d(x, (2, 3), (1, 3), 1, (3, 2), return_indices=True),
        lambda x: functional.max_pool3d(x, (2, 3, 2), 2, 1, (1, 2, 2), return_indices=True),
        lambda x: functional.adaptive_max_pool2d(x, (4, 11), return_indices=True),
        lambda x: functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        lambda x: functional.adaptive_avg_pool2d(x, (4, 11)),
    ],
)
def test_pooling_of_ties_infinities_and_nan(pool):
    choices = torch.tensor([-math.inf] * 20 + [1, 1, 2, 2, math.inf, math.nan])
    x = choices[torch.randint(len(choices), (2, 3, 9, 8))].requires_grad_()
    for call in calls_made_by(pool, [x]):
        check_call(*call)


@pytest.mark.parametrize("dim", [0, 2])
def test_weight_norm_trains(dim):
    layer = nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 6, 3), dim=dim)
    assert_trains_alike(layer, torch.randn(2, 4, 9))
    assert not fallbacks()


def test_a_stride_of_any_size_runs_eagerly():
    def convolve(x, weight, stride):
        return functional.conv1d(x, weight, stride=stride)

    arguments = torch.randn(2, 4, 9), torch.randn(6, 4, 3), 2
    compiled = torch.compile(convolve, backend="ingot", dynamic=True)
    torch.testing.assert_close(compiled(*arguments), convolve(*arguments))
    assert ["are not fixed" in x.reason for x in fallbacks()] == [True]


def test_a_flat_channel_is_normalised_to_its_bias():
    x = torch.full((4, 3, 33, 35), 1000.1)
    model = nn.BatchNorm2d(3)
    assert not torch.compile(model, backend="ingot")(x).any()
    assert not torch.compile(nn.GroupNorm(1, 3), backend="ingot")(x).any()
