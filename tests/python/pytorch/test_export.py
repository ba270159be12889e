"""Programs of torch.export, compiled whole, against eager PyTorch."""

import io
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.export import Dim
from torch.export._patches import register_gru_while_loop_decomposition
from torch.utils._pytree import tree_leaves

import ingot
from ingot._operators import as_torch

N = {0: Dim("n")}


def exported(model, *inputs, shapes=None, **options):
    if not isinstance(model, nn.Module):
        model = type("Model", (nn.Module,), {"forward": staticmethod(model)})()
    return torch.export.export(model, inputs, dynamic_shapes=shapes, **options)


def compiled(model, *inputs, shapes=None, **options):
    return ingot.compile(exported(model, *inputs, shapes=shapes), **options)["main"]


def results_of(function, *inputs):
    return [as_torch(torch, x) for x in tree_leaves(function(*tree_leaves(inputs)))]


def assert_same(function, model, *inputs, **tolerances):
    with torch.no_grad():
        wanted = [torch.as_tensor(x) for x in tree_leaves(model(*inputs))]
    torch.testing.assert_close(results_of(function, *inputs), wanted, equal_nan=True, **tolerances)


def test_a_model_takes_any_batch_and_keeps_its_weights():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(16, 5))
    program = exported(model, torch.randn(2, 3, 4, 4), shapes=[{0: Dim("batch")}])
    executable = ingot.compile(program)
    x = torch.randn(7, 3, 4, 4)
    wanted = model(x).detach()
    model[3].weight.data.zero_()
    function = executable["main"]
    assert [(x.name, tuple(x.shape)) for x in [*function.inputs, *function.outputs]] == [
        ("input", ("batch", 3, 4, 4)),
        ("output0", ("batch", 5)),
    ]
    for batch in 7, 1, 0:
        torch.testing.assert_close(results_of(function, x[:batch]), [wanted[:batch]])
    with pytest.raises(ingot.UserError, match=r"torch\.export"):
        ingot.compile(model)


def test_nested_inputs_and_outputs_with_numbers():
    def model(pair, count, scale, nothing):
        x, y = pair["x"], pair["y"]
        return {"sum": x * scale + y + count, "none": nothing, "more": [x, x.shape[0] + count]}

    pair = {"x": torch.randn(3), "y": torch.randn(1)}
    shapes = [{"x": N, "y": None}, Dim.DYNAMIC, None, None]
    function = compiled(model, pair, 4, 0.5, None, shapes=shapes)
    assert [x.name for x in function.inputs] == ["pair_x", "pair_y", "count"]
    assert [x.name for x in function.outputs] == ["output0", "output1", "output2"]
    total, same, number = function(np.float32([2, 4]), np.float32([1]), np.int64(7))
    assert (total.tolist(), same.tolist(), number) == ([9, 10], [2, 4], 9)


def test_complex_inputs_and_outputs():
    def model(z, x):
        return z * z + x, z.real

    z = torch.randn(3, dtype=torch.complex64)
    assert_same(compiled(model, z, torch.ones(1), shapes=[N, None]), model, z[:2], torch.randn(1))


def test_derived_sizes_and_ranges_are_required():
    def model(twice, more):
        return twice.view(-1, 2).sum(1) + more[1:]

    n = Dim("n", min=3, max=6)
    function = compiled(model, torch.ones(8), torch.ones(5), shapes=[{0: 2 * n}, {0: n + 1}])
    assert_same(function, model, torch.randn(12), torch.randn(7))
    for sizes in (7, 4), (8, 6), (14, 8), (4, 3):
        with pytest.raises(ingot.UserError, match="was exported"):
            function(*map(torch.ones, sizes))


def test_a_branch_on_an_automatic_size_is_required():
    def model(x):
        return x[1:] + 1 if x.shape[0] % 3 == 0 else x

    function = compiled(model, torch.ones(6), shapes=[{0: Dim.AUTO}])
    assert_same(function, model, torch.randn(9))
    with pytest.raises(ingot.UserError, match="was exported"):
        function(torch.ones(7))


def test_a_saved_program_and_a_strict_one():
    model, x = nn.Linear(3, 2), torch.randn(4, 3)
    torch.export.save(exported(model, x, shapes=[N], strict=True), file := io.BytesIO())
    assert_same(ingot.compile(torch.export.load(file))["main"], model, x[:1])


def test_the_options_of_a_compile(tmp_path):
    model, x = nn.Linear(256, 256), torch.randn(4, 256)
    program = exported(model, x, shapes=[N])
    fixed = ingot.compile(program, "c", input_shapes={"input": [3, 256]}, dump_to=tmp_path)["main"]
    assert tuple(fixed.outputs[0].shape) == (3, 256)
    assert any(tmp_path.iterdir())
    assert_same(fixed, model, x[:3])
    assert_same(ingot.compile(program, constants={"input": x})["main"], lambda: model(x))
    reports = []
    small = ingot.compile(program, quantize="int8", on_quantized=reports.append, tune=0.01)
    assert len(reports) == 1
    assert_same(small["main"], model, x, atol=0.05, rtol=0)
    with pytest.raises(ingot.UserError, match="'x', which is not an input"):
        ingot.compile(program, input_shapes={"x": [3, 256]})


def test_other_shapes_than_a_program_was_exported_with():
    model = nn.Linear(3, 2)
    program = exported(model, torch.ones(1, 3))
    for size in "batch", 5:
        function = ingot.compile(program, input_shapes={"input": [size, 3]})["main"]
        assert function.inputs[0].shape[0] == size
        assert_same(function, model, torch.randn(5, 3))
    with pytest.raises(ingot.UserError, match="input_shapes"):
        compiled(lambda x: x.view(3), torch.ones(1, 3), input_shapes={"x": [2, 3]})


def test_tied_weights_are_stored_once(tmp_path):
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Embedding(1000, 256), nn.Embedding(1000, 256)
            self.second.weight = self.first.weight
            self.register_buffer("shift", torch.randn(256), persistent=False)
            self.scale = torch.randn(256)

        def forward(self, a, b):
            return self.first(a) * self.scale + self.second(b) * torch.tensor(2.0) + self.shift

    model, inputs = Tied(), (torch.tensor([1, 2]), torch.tensor([999, 0]))
    executable = ingot.compile(exported(model, *inputs))
    assert_same(executable["main"], model, *inputs)
    executable.export_library(tmp_path / "tied.so")
    assert (tmp_path / "tied.so").stat().st_size < 1.5 * model.first.weight.nbytes


def test_buffers_that_are_written_become_state():
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.tensor([1.0, -2.0]))
            self.register_buffer("calls", torch.tensor(0))

        def forward(self, x):
            self.total.add_(x)
            self.calls += 1
            return self.total / self.calls

    module = ingot.compile(exported(Running(), torch.ones(2))).jit()
    for model in Running(), Running():
        for _ in range(3):
            assert_same(module["main"], model, torch.randn(2))
        module.reset_state()


def test_what_is_refused():
    with pytest.raises(ingot.UserError, match="writes to its input 'x'"):
        compiled(lambda x: x.add_(1), torch.ones(2))
    with pytest.raises(ingot.UserError, match=r"running_mean.*model\.eval\(\)"):
        compiled(nn.BatchNorm1d(3), torch.ones(2, 3))

    class Model(nn.Module):
        def forward(self, x):
            return torch.linalg.eigvalsh(x + 1)

    place = re.escape(f"{__file__}:{Model.forward.__code__.co_firstlineno + 1}")
    with pytest.raises(ingot.UserError, match=rf"eigh.* at {place}: Ingot has no"):
        compiled(Model(), torch.eye(2))


def test_regions_without_gradients_and_with_autocast():
    def model(x):
        with torch.no_grad():
            y = x + 1
        with torch.autocast("cpu", torch.bfloat16):
            return y @ y

    assert_same(compiled(model, torch.ones(3, 3)), model, torch.randn(3, 3))


def test_branches():
    def model(x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x[:1] * x.shape[0], (x,))
        return torch.cond(x.shape[0] > 3, lambda y: y + 1, lambda y: -y, (y,))

    function = compiled(model, torch.ones(4), shapes=[{0: Dim("n", min=2)}])
    for x in torch.rand(5), -torch.rand(5), torch.rand(3):
        wanted = x.sin() if x.sum() > 0 else x[:1] * len(x)
        torch.testing.assert_close(results_of(function, x), [wanted + 1 if len(x) > 3 else -wanted])


def test_loops():
    def model(x):
        count, grown = while_loop(
            lambda i, y: y.sum() < 50, lambda i, y: (i + 1, y + x), (0, x * 1)
        )
        last, sums = scan(lambda total, row: (total + row, total * row), torch.zeros(2), x)
        return count, grown, last, sums, map_rows(lambda row, other: row * other, x, last)

    function = compiled(model, torch.ones(4, 2), shapes=[N])
    for x in torch.full((3, 2), 2.0), torch.full((1, 2), 30.0):
        count = int(50 // x.sum())
        wanted = count, x * (count + 1), x.sum(0), (x.cumsum(0) - x) * x, x * x.sum(0)
        assert_same(function, lambda x, wanted=wanted: wanted, x)


def test_sizes_that_depend_on_data():
    def model(x):
        counts = x.flatten().abs()
        return (
            x.nonzero() * 2,
            x.masked_select(x[:1] > 0).sum(),
            torch.repeat_interleave(counts),
            torch.bincount(counts, minlength=2),
            x.unique(return_inverse=True, return_counts=True),
            x.unique_consecutive(return_counts=True),
        )

    function = compiled(model, torch.ones(4, 3, dtype=torch.int64), shapes=[N])
    for x in torch.randint(-3, 4, (5, 3)), torch.zeros(1, 3, dtype=torch.int64):
        assert_same(function, model, x)


def test_masks_as_indices():
    def model(x):
        y = x.clone()
        y[x > 0] = x[x > 0] * 2
        y[x < -1] = 0
        return y, x[:, x[0] > 0], x.repeat_interleave((x[0] > 0) + 1, 1)

    function = compiled(model, torch.ones(4, 3), shapes=[N])
    for x in torch.randn(5, 3), -torch.ones(1, 3):
        assert_same(function, model, x)


def test_upsampling_of_any_size():
    def model(x):
        resize = nn.functional.interpolate
        return resize(x, scale_factor=2), resize(x, (7, 5), mode="bilinear")

    function = compiled(model, torch.ones(1, 2, 4, 6), shapes=[{2: Dim.AUTO, 3: Dim.AUTO}])
    assert_same(function, model, torch.randn(1, 2, 9, 3))


def test_items_and_checks():
    def model(x, count, big):
        n = count.item()
        torch._check(n != 3)
        return torch.ones(n + 2) * x.max().item(), x[:n], big + big.item(), x * (count > 1).item()

    x, big = torch.randn(5), torch.tensor(2**40)
    function = compiled(model, x, torch.tensor(2), big)
    for count in 2, 0, -1, 9:
        assert_same(function, model, x, torch.tensor(count), big)
    for count in 3, -3:
        with pytest.raises(ingot.UserError):
            function(x, torch.tensor(count), big)


@pytest.mark.filterwarnings("ignore:.*(_flat_weights|projections)")
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
        (nn.LSTM, {"proj_size": 2, "bias": False}),
        (nn.GRU, {"bidirectional": True}),
        (nn.RNN, {"nonlinearity": "relu"}),
    ],
)
def test_a_recurrent_layer_is_a_loop(kind, options, tmp_path):
    model = kind(3, 4, **options)
    shape = ["batch", "time", 3] if model.batch_first else ["time", "batch", 3]
    program = exported(model, torch.randn(3, 3, 3), shapes=[{shape.index("batch"): Dim("batch")}])
    function = ingot.compile(program, input_shapes={"input": shape}, dump_to=tmp_path)["main"]
    assert "while" in next(tmp_path.glob("*import*")).read_text()
    assert_same(function, model, torch.randn(7, 2, 3))
    assert_same(function, model, torch.randn(1, 1, 3))


@pytest.mark.filterwarnings("ignore:.*_flat_weights")
def test_a_recurrent_layer_that_is_exported_for_any_length():
    model = nn.GRU(3, 4)
    with register_gru_while_loop_decomposition():
        program = exported(model, torch.randn(5, 2, 3), shapes=[N])
    assert_same(ingot.compile(program)["main"], model, torch.randn(9, 2, 3))


def test_random_draws():
    def model(x):
        weights = torch.tensor([1.0, 0, 3])
        return (
            torch.rand_like(x),
            torch.rand_like(x),
            torch.randn(x.shape),
            torch.normal(x, 2.0),
            torch.empty_like(x).uniform_(2, 4),
            torch.empty_like(x).exponential_(2),
            torch.randint(-2, 5, x.shape),
            torch.bernoulli(x / 4),
            nn.functional.dropout(x, 0.5),
            torch.multinomial(weights, len(x), replacement=True),
            torch.multinomial(weights.expand(len(x), 3), 2)[:, 1],
            torch.randperm(len(x)) / len(x),
        )

    x = torch.ones(20000)
    module = ingot.compile(exported(model, x)).jit()
    module.set_seed(1)
    first, second = results_of(module["main"], x), results_of(module["main"], x)
    assert not torch.equal(first[0], first[1])
    for got, again, wanted in zip(first, second, model(x), strict=True):
        assert got.dtype == wanted.dtype
        assert not torch.equal(got, again)
        moments = [torch.stack(torch.std_mean(y.double())) for y in (got, wanted)]
        torch.testing.assert_close(*moments, rtol=0, atol=0.04 * wanted.double().std().item())
    module.set_seed(1)
    torch.testing.assert_close(results_of(module["main"], x), first, rtol=0, atol=0)


@pytest.mark.full
def test_an_encoder_of_hugging_face():
    from transformers import DistilBertConfig, DistilBertModel

    config = DistilBertConfig(vocab_size=100, n_layers=2, n_heads=2, dim=32, hidden_dim=64)
    model = DistilBertModel(config).eval()

    def tokens(batch, length):
        mask = torch.arange(length) <= torch.randint(length, (batch, 1))
        return torch.randint(100, (batch, length)), mask.long()

    axes = {0: Dim("batch"), 1: Dim("length", max=512)}
    function = compiled(model, *tokens(2, 8), shapes=[axes, axes])
    for sizes in (3, 17), (1, 1), (1, 512):
        assert_same(function, model, *tokens(*sizes))


def test_the_file_of_a_program_is_told_from_a_checkpoint(tmp_path):
    layer = torch.nn.Linear(64, 64)
    torch.export.save(torch.export.export(layer, (torch.ones(64),)), tmp_path / "layer.pt2")
    torch.save(layer.state_dict(), tmp_path / "layer.pt")
    with pytest.raises(ingot.UserError, match=r"torch\.export\.load"):
        ingot.compile(tmp_path / "layer.pt2")
    with pytest.raises(ingot.UserError, match="checkpoint"):
        ingot.compile(tmp_path / "layer.pt")
