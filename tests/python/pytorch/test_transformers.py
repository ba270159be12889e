"""Transformers and optimisers under torch.compile, against eager PyTorch."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import ingot.torch
from aten_calls import calls_made_by, check_call

aten = torch.ops.aten
FAST_PATHS = aten._transformer_encoder_layer_fwd.default, aten._native_multi_head_attention.default


@pytest.fixture(autouse=True)
def _nothing_runs_eagerly():
    yield
    assert not ingot.torch.fallbacks()


def compiled(function, **options):
    return torch.compile(function, backend="ingot", fullgraph=True, **options)


def with_gradients(function, *tensors):
    leaves = [x.clone().requires_grad_() for x in tensors]
    y = function(*leaves)
    return y, torch.autograd.grad(y, leaves, torch.linspace(-1, 1, y.numel()).view(y.shape))


def interpret(operator, *args, **kwargs):
    check_call(operator, args, kwargs, operator(*args, **kwargs))


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(5, 7), (140, 300), (300, 260)])
def test_attention_with_hidden_rows_and_shared_heads(queries, keys, is_causal):
    query, key, value = (torch.randn(1, h, n, 4) for h, n in ((2, queries), (1, keys), (1, keys)))
    mask = torch.randn(queries, keys)
    # The first row sees no key, and the second none of those before it.
    mask[0], mask[1, :2], mask[2, :200] = -math.inf, -math.inf, -math.inf
    forward = aten._scaled_dot_product_flash_attention_for_cpu.default
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    interpret(forward, query, key, value, 0.0, is_causal, attn_mask=mask)
    y, log_sum = forward(query, key, value, 0.0, is_causal, attn_mask=mask)
    arguments = torch.randn_like(y), query, key, value, y, log_sum, 0.0, is_causal
    interpret(backward, *arguments, attn_mask=mask)


def test_causal_attention_of_any_length():
    def attend(query, key, value):
        return functional.scaled_dot_product_attention(
            query, key, value, is_causal=True, enable_gqa=True
        )

    function = compiled(attend)
    for length in (9, 128, 300):
        tensors = [torch.randn(2, heads, length, 8) for heads in (4, 2, 2)]
        tensors[0][0, 0, 3, 0] = math.nan
        # Eager's fused kernel loses the NaN of a row that is shorter than the CPU's vectors.
        with sdpa_kernel(SDPBackend.MATH):
            expected = attend(*tensors)
        torch.testing.assert_close(with_gradients(function, *tensors)[0], expected, equal_nan=True)
        tensors[0].nan_to_num_()
        torch.testing.assert_close(
            with_gradients(function, *tensors), with_gradients(attend, *tensors)
        )


@pytest.mark.parametrize("kind", ["safe", "plain"])
def test_attention_that_is_written_out_is_one_kernel(kind, tmp_path):
    def attend(query, key, value, mask):
        scores = query @ key.transpose(2, 3) / 4 + mask
        return (aten._safe_softmax if kind == "safe" else torch.softmax)(scores, -1) @ value

    tensors = [*torch.randn(3, 2, 3, 10, 16), torch.zeros(2, 1, 10, 10)]
    tensors[3][0, 0, 4] = -math.inf
    function = compiled(attend, options={"dump_to": tmp_path})
    torch.testing.assert_close(function(*tensors), attend(*tensors), equal_nan=True)
    assert "softmax_product" in next(tmp_path.glob("*-attention.txt")).read_text()


@pytest.mark.parametrize("rows", [4, 1000])
@pytest.mark.parametrize("scales", [False, True])
def test_the_gradient_of_an_embedding(rows, scales):
    indices = torch.randint(4, (3, 100))
    gradient = torch.randint(-9, 9, (3, 100, 5)).float()
    interpret(aten.embedding_dense_backward.default, gradient, indices, rows, 2, scales)


def test_rms_norm():
    def norm(x, weight):
        return aten._fused_rms_norm(x, [4, 6], weight, None)[0]

    def written_out(x, weight):
        return x * (x.square().mean((1, 2), True) + torch.finfo().eps).rsqrt() * weight

    tensors = torch.randn(3, 4, 6), torch.randn(4, 6)
    torch.testing.assert_close(
        with_gradients(compiled(norm), *tensors), with_gradients(written_out, *tensors)
    )


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("masks", [0, 1, 2])
def test_the_fast_paths_of_inference(norm_first, masks):
    activation = "gelu" if norm_first else "relu"
    layer = nn.TransformerEncoderLayer(
        8, 2, 12, activation=activation, batch_first=True, norm_first=norm_first
    ).eval()
    x = torch.randn(2, 5, 8)
    padding = torch.arange(5) >= torch.tensor([[3], [5]]) if masks > 0 else None
    future = torch.ones(5, 5, dtype=torch.bool).triu(1) if masks > 1 else None

    def infer():
        with torch.no_grad():
            y = layer(x, future, padding)
            return y, layer.self_attn(x, x, x, padding, True, future, norm_first)

    fused = [call for call in calls_made_by(infer, []) if call[0] in FAST_PATHS]
    assert len(fused) == 2
    for call in fused:
        check_call(*call)


def test_foreach_operators():
    a, b = ([torch.rand(3) + 1, torch.rand(2, 2) + 1] for _ in range(2))
    interpret(aten._foreach_add.List, a, b, alpha=2)
    interpret(aten._foreach_mul.Tensor, a, torch.tensor(3.0))
    interpret(aten._foreach_div.ScalarList, a, [2, 3])
    interpret(aten._foreach_addcdiv.ScalarList, a, b, b, [2, 3])
    interpret(aten._foreach_maximum.Scalar, a, 1.5)
    interpret(aten._foreach_minimum.List, a, b)
    interpret(aten._foreach_pow.ScalarAndTensor, 3, a)
    interpret(aten._foreach_norm.Scalar, a, 1)
    interpret(aten._foreach_copy.default, a, b)
    interpret(aten._foreach_zero.default, a)


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [("SGD", {"momentum": 0.9}), ("Adam", {}), ("AdamW", {"amsgrad": True})],
)
def test_an_optimisers_step(kind, settings, foreach):
    ours = [nn.Parameter(torch.randn(shape)) for shape in ([5, 19], [3])]
    theirs = copy.deepcopy(ours)
    optimisers = [
        getattr(torch.optim, kind)(x, lr=0.1, weight_decay=0.01, foreach=foreach, **settings)
        for x in (ours, theirs)
    ]
    step = torch.compile(optimisers[0].step, backend="ingot")
    for _ in range(3):
        for x, y in zip(ours, theirs, strict=True):
            x.grad = torch.randn_like(x)
            y.grad = x.grad.clone()
        step()
        optimisers[1].step()
    torch.testing.assert_close(ours, theirs)


def test_a_transformer_trains_with_eagers_losses():
    layers = [nn.TransformerEncoderLayer(16, 2, 32, 0.0, "gelu", batch_first=True) for _ in "1234"]
    eager = nn.Sequential(nn.Embedding(50, 16), *layers, nn.Linear(16, 3))
    tokens, targets = torch.randint(50, (50, 2, 6)), torch.randn(50, 3)

    def losses(model):
        optimiser = torch.optim.AdamW(model.parameters(), 3e-3)
        for batch in tokens:
            loss = functional.mse_loss(model(batch), targets[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            yield loss.item()

    ours = list(losses(compiled(copy.deepcopy(eager))))
    assert ours == pytest.approx(list(losses(eager)), rel=1e-3)
    assert sum(ours[-10:]) < sum(ours[:10])
