"""torch.compile's backend, against eager PyTorch."""

import copy
import functools
import gc
import threading
import weakref

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import ingot

compiled = functools.partial(torch.compile, backend="ingot")
assert_same = functools.partial(torch.testing.assert_close, check_stride=True)


def eager_operators():
    return [x.operator for x in ingot.torch.fallbacks()]


def small():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.Flatten(), nn.Linear(288, 5)
    return nn.Sequential(*layers).eval()


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_batches_of_any_size(freeze):
    model = small()
    fast = compiled(model, options={"freeze": freeze})
    for batch in (2, 3, 7, 1, 0):
        x = torch.randn(batch, 3, 8, 8)
        assert_same(fast(x), model(x))
    assert not eager_operators()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_every_edit_of_a_weight_is_seen(mode):
    with mode():
        layer, x = nn.Linear(8, 4), torch.randn(2, 8)
        fast = compiled(layer)
        assert_same(fast(x), layer(x))
        layer.weight.data[0, 0] += 1
        assert_same(fast(x), layer(x))
        layer.weight.detach().numpy()[1, 1] = 5
        assert_same(fast(x), layer(x))


@torch.no_grad()
def test_frozen_code_is_for_one_instance_and_its_present_weights():
    x = torch.randn(2, 3, 8, 8)
    for model in (small(), small()):
        fast = compiled(model, options={"freeze": True})
        assert_same(fast(x), model(x))
    model.load_state_dict(small().state_dict())
    assert_same(fast(x), model(x))
    weight = weakref.ref(model[4].weight)
    del model, fast
    gc.collect()
    assert weight() is None


def test_freezing_leaves_gradients_and_written_buffers_alone():
    model, x = small().train(), torch.randn(4, 3, 8, 8)
    twin = copy.deepcopy(model)
    fast = compiled(model, options={"freeze": True})
    for each in (fast, twin):
        each(x).square().sum().backward()
        with torch.no_grad():
            each(x)
            each(x)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    torch.testing.assert_close(model[4].weight.grad, twin[4].weight.grad, atol=1e-4, rtol=1e-4)


def test_a_function_with_a_break_and_several_results():
    def function(x, scale):
        y = torch.softmax(x.T * scale, -1)
        return {"y": y + 1 if y.sum() > 0 else y, "order": x.argmax(0), "half": x.bfloat16()}

    fast = compiled(function)
    for scale in (2, 3, -4, 0, 0.5, 0.25):
        x = torch.randn(4, 6)[:, ::2]
        assert_same(fast(x, scale), function(x, scale))


def test_numbers_that_vary_need_not_be_sizes():
    def function(x, n):
        return x + n, x.float() / x.shape[0] ** 0.5, torch.full_like(x, n // 3), x.shape[0] * 2

    fast = compiled(function, dynamic=True)
    for size, n in ((4, 5), (6, -7), (9, 1 << 40)):
        assert_same(fast(torch.arange(size), n), function(torch.arange(size), n))
    assert not eager_operators()


@pytest.mark.parametrize("dynamic", [False, True])
def test_inputs_in_any_layout_give_eagers_strides(dynamic):
    def function(x):
        return x * 2, (x + 1).transpose(0, 2)[1:], torch.as_strided(x.exp(), (2, 3), (3, 1), 2)

    whole = torch.randn(4, 3, 6, 5)
    layouts = (
        whole.to(memory_format=torch.channels_last),
        whole[1:, :, ::2],
        whole[:1].expand_as(whole),
    )
    for x in (whole, whole.permute(3, 1, 0, 2), *layouts):
        assert_same(compiled(function, dynamic=dynamic)(x), function(x))


def test_views_share_the_memory_of_their_base():
    def function(x):
        y = x * 2
        return y, y[0], x.view(6), x.clone(), x * 2

    x = torch.ones(2, 3)
    y, row, flat, clone, again = compiled(function)(x)
    row.add_(100)
    flat.zero_()
    assert y.tolist() == [[102] * 3, [2] * 3]
    assert not x.any()
    assert (clone == 1).all() and (again == 2).all()


def test_writes_to_arguments_reach_the_caller():
    def function(x, other):
        before = x.sum()
        x.div_(4)
        x[0] = other[0] + torch.linalg.svdvals(x)[0]
        return x, before + other

    for arguments in (
        lambda base: (base, base[:1].clone()),
        lambda base: (base.T, base.T),
        lambda base: (base[:, ::2], base[:, 1::2]),
        lambda base: (base[1:], base[:-1]),
    ):
        ours = torch.randn(4, 6)
        theirs = ours.clone()
        assert_same(compiled(function)(*arguments(ours)), function(*arguments(theirs)))
        assert_same(ours, theirs)


def test_random_operators_draw_what_they_would_eagerly():
    def function(x):
        kept = nn.functional.dropout(x + 1, 0.3)
        return kept, torch.multinomial(kept.softmax(-1), 2), torch.randn_like(x * 2), torch.rand(3)

    x = torch.zeros(3, 50)
    draws = []
    for each in (compiled(function), function):
        torch.manual_seed(5)
        draws.append([each(x), each(x), torch.rand(1)])
    assert_same(*draws)
    assert not torch.equal(draws[0][0][0], draws[0][1][0])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_dropout_in_any_layout_draws_eagers_mask(is_checkpointed, dynamic):
    def block(x):
        return (nn.functional.dropout(x.sin(), 0.3) * nn.functional.dropout(x, 0.2)).cos()

    def function(x):
        return checkpoint(block, x, use_reentrant=False) if is_checkpointed else block(x)

    x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last).requires_grad_()
    results = []
    for each in (compiled(function, dynamic=dynamic), function):
        torch.manual_seed(5)
        y = each(x)
        results.append([y, torch.autograd.grad(y.sum(), x), torch.rand(1)])
    assert_same(*results)
    assert all("random" in fallback.reason for fallback in ingot.torch.fallbacks())


def test_gradients_that_do_not_hold_their_elements():
    x, rows = torch.randn(3, requires_grad=True), torch.randn(2, 3)
    results = []
    for y in (compiled(lambda x: x.sin())(x), x.sin()):
        grad = functools.partial(torch.autograd.grad, y, x, retain_graph=True)
        lazy = torch._neg_view(rows[0]), torch._efficientzerotensor(3)
        results.append([grad(rows[0]), *map(grad, lazy), grad(rows, is_grads_batched=True)])
    torch.testing.assert_close(*results)


def test_tensors_that_are_not_aligned():
    x = torch.frombuffer(bytearray(33), dtype=torch.float32, offset=1)
    assert compiled(lambda x: x.add_(1) * 2)(x).tolist() == [2] * 8
    assert x.tolist() == [1] * 8
    assert not eager_operators()


def test_fallbacks_name_what_the_user_called():
    @torch.library.custom_op("ingot_tests::increment", mutates_args=["x"])
    def increment(x: torch.Tensor) -> None:
        x.add_(1)

    def function(x):
        torch._check(x.shape[0] < 9)
        y = x * 2
        increment(y)
        return y

    x = torch.ones(3)
    torch._dynamo.decorators.mark_unbacked(x, 0)
    assert compiled(function, fullgraph=True)(x).tolist() == [3] * 3
    assert eager_operators() == ["ingot_tests.increment.default"]


def test_other_operators_run_eagerly_and_are_named():
    def function(x):
        return torch.linalg.svdvals(x @ x.T).sqrt() + 1

    x = torch.randn(4, 6)
    assert_same(compiled(function)(x), function(x))
    [fallback] = ingot.torch.fallbacks()
    assert "svd" in fallback.operator
    assert fallback.place == f"{__file__}:{function.__code__.co_firstlineno + 1}"


def test_sizes_that_depend_on_data():
    def function(x):
        chosen = x[x > 0]
        return (chosen * 2).sum() / (chosen.shape[0] + 1), chosen.exp(), x * x.sum().item()

    fast = compiled(function, fullgraph=True)
    for x in (torch.randn(9), -torch.ones(9), torch.eye(9)[3]):
        assert_same(fast(x), function(x))
    assert not any("exp" in name or "mul" in name for name in eager_operators())


def test_a_bad_index_raises_pytorchs_own_error():
    layer = nn.Embedding(5, 3)
    fast = compiled(layer)
    assert_same(fast(torch.tensor([4, 0])), layer(torch.tensor([4, 0])))
    for index in (5, -1):
        with pytest.raises(IndexError, match="out of range"):
            fast(torch.tensor([index, 0]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: (nn.TransformerEncoderLayer(16, 2, 32, 0, batch_first=True), torch.randn(2, 5, 16)),
        lambda: (nn.EmbeddingBag(10, 4), torch.randint(10, (3, 4))),
        lambda: (small(), torch.randn(2, 3, 8, 8)),
    ],
)
def test_stock_layers_train_and_infer(make):
    model, x = make()
    fast = compiled(model.train())
    results = []
    for each in (fast, model):
        y = each(x)
        results.append([y, torch.autograd.grad(y.sin().sum(), list(model.parameters()))])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    model.eval()
    with torch.no_grad():
        assert_same(fast(x), model(x))
    assert not eager_operators()


@torch.no_grad()
def test_threads_may_call_at_once():
    torch.set_num_threads(2)
    layer = nn.Linear(256, 256)
    fast, inputs, results = compiled(layer), torch.randn(4, 64, 256), {}
    fast(inputs[0].clone())

    @torch.no_grad()
    def work(i):
        results[i] = [fast(inputs[i].clone()) for _ in range(20)]

    threads = [threading.Thread(target=work, args=(i,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for i in range(4):
        assert_same(results[i], [layer(inputs[i])] * 20)


def test_graphs_are_kept_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path))

    def entries_after(factor):
        torch.compiler.reset()
        table = torch.arange(20.0).tolist()
        table[-1] = factor
        assert compiled(lambda x: x * torch.tensor(table))(torch.ones(20))[-1] == factor
        return {x.stat().st_ino for x in tmp_path.rglob("*") if x.is_file()}

    first = entries_after(2.0)
    assert first and entries_after(2.0) == first
    assert entries_after(3.0) > first


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="there is no option 'freezing'"):
        compiled(lambda x: x + 1, options={"freezing": True})(torch.ones(2))


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate_gives_eagers_tokens(cache):
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=200,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.3,
        pad_token_id=0,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    tokens = torch.tensor([[0, 0, 5, 9, 31], [7, 8, 120, 4, 66]])
    generate = functools.partial(
        model.generate,
        tokens,
        attention_mask=tokens != 0,
        min_new_tokens=12,
        max_new_tokens=12,
        cache_implementation=cache,
    )
    wanted = generate()
    model.forward = compiled(model.forward)
    assert generate().tolist() == wanted.tolist()
    assert not eager_operators()
