"""torch.compile's backend and torch.export's programs, against eager PyTorch."""

import pytest

import ingot

pytestmark = pytest.mark.full


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield torch


def small(torch):
    nn = torch.nn
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 5)
    return nn.Sequential(*layers).eval()


def test_batches_of_any_size(torch):
    model = small(torch)
    compiled = torch.compile(model, backend="ingot")
    for batch in (2, 3, 7, 1):
        x = torch.randn(batch, 3, 8, 8)
        torch.testing.assert_close(compiled(x), model(x))


def test_each_instance_and_each_change_of_weights_is_seen(torch):
    x = torch.randn(2, 3, 8, 8)
    for model in (small(torch), small(torch)):
        compiled = torch.compile(model, backend="ingot")
        torch.testing.assert_close(compiled(x), model(x))
    model.load_state_dict(small(torch).state_dict())
    torch.testing.assert_close(compiled(x), model(x))
    model[4].weight.data *= 2
    torch.testing.assert_close(compiled(x), model(x))


def test_a_function_with_a_break_and_several_results(torch):
    def function(x, scale):
        y = torch.softmax(x.T * scale, -1)
        return {"y": y + 1 if y.sum() > 0 else y, "order": x.argmax(0), "half": x.bfloat16()}

    compiled = torch.compile(function, backend="ingot")
    for scale in (2, 3, 0.5, 0.25):
        x = torch.randn(4, 6)[:, ::2]
        torch.testing.assert_close(compiled(x, scale), function(x, scale))


def test_training_is_refused(torch):
    with pytest.raises(ingot.UserError, match=r"model.eval\(\)"):
        torch.compile(small(torch).train(), backend="ingot")(torch.randn(2, 3, 8, 8))


def test_an_exported_program(torch):
    model, x = small(torch), torch.randn(5, 3, 8, 8)
    program = torch.export.export(model, (x[:2],), dynamic_shapes=({0: torch.export.Dim("n")},))
    torch.testing.assert_close(torch.from_numpy(ingot.compile(program)["main"](x)), model(x))
    with pytest.raises(ingot.UserError, match=r"torch\.export"):
        ingot.compile(model)
