"""Custom operators and kernels as operators of PyTorch's: trained, compiled and deployed."""

import copy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import ingot
from checkout import ROOT
from ingot import custom

pytestmark = pytest.mark.usefixtures("in_tmp_path")
each_backend = pytest.mark.parametrize("backend", [None, "eager", "aot_eager", "ingot"])

EXAMPLES = ROOT / "examples" / "operators"
QUICK = ["-O0"]

HEAD = r"""
#include <ingot/op.hpp>
namespace op = ingot::op;

INGOT_OPERATOR(Head).input("x", {op::f32}).attribute<int>("count").attribute("in", "text")
    .attribute("shifts", std::vector<double>{}).output("y")
    .infer([](const op::Inference& inference) {
      op::Type type = inference.input(0);
      type.shape[0] = min(type.shape[0], inference.attribute<int>("count"));
      inference.set_output(0, type);
    })
    .cpu([](const op::Call& call) {
      float shift = SHIFT;
      for (auto x : call.attribute<std::vector<double>>("shifts")) shift += x;
      for (int64_t i = 0; i < call.output(0).size(); ++i)
        call.output(0).data<float>()[i] = call.input(0).data<float>()[i] + shift;
    });
"""

Vector = ingot.Buffer[("n",), "float64"]
Picked = ingot.Buffer[("m",), "float64"]
Positions = ingot.Buffer[("m",), "int64"]


@ingot.kernel
def Cube(x: Vector, y: Vector, scale: float = 1):
    for i in range(len(x)):
        y[i] = scale * x[i] ** 3


@ingot.kernel
def CubeBackward(x: Vector, g: Vector, of_x: Vector, scale: float = 1):
    for i in range(len(x)):
        of_x[i] = 3 * scale * x[i] ** 2 * g[i]


@ingot.kernel
def CubeSecond(x: Vector, g: Vector, h: Vector, of_x: Vector, of_g: Vector, scale: float = 1):
    for i in range(len(x)):
        of_x[i] = 6 * scale * x[i] * g[i] * h[i]
        of_g[i] = 3 * scale * x[i] ** 2 * h[i]


@ingot.kernel
def Pick(at: Positions, x: Vector, y: Picked, next_to: Positions):
    for i in range(len(at)):
        y[i] = x[at[i]]
        next_to[i] = at[i] + 1


@ingot.kernel
def PickBackward(at: Positions, x: Vector, g: Picked, of_x: Vector):
    for i in range(len(at)):
        of_x[at[i]] += g[i]


@pytest.fixture(autouse=True)
def _unloaded_afterwards():
    yield
    for path in list(ingot._operators.loaded):
        custom.unload(path)


@pytest.fixture(scope="module")
def smooth_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smooth")
    return custom.build_and_load(
        "smooth", EXAMPLES / "smooth_add.cpp", extra_cflags=QUICK, build_dir=folder
    )


@pytest.fixture
def add(smooth_library):
    custom.load(smooth_library)
    return custom.autograd_function(custom.SmoothAdd, custom.SmoothAddBackward)


def leaf(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)


def under(backend, function, **options):
    if backend is None:
        return function
    return torch.compile(function, backend=backend, fullgraph=True, **options)


def assert_same_with_gradients(function, reference, *inputs):
    leaves = [x for x in inputs if torch.is_tensor(x) and x.requires_grad]
    results = [f(*inputs) for f in (function, reference)]
    torch.testing.assert_close(*[(y, torch.autograd.grad(y.sin().sum(), leaves)) for y in results])


def test_a_pair_passes_the_checks_of_pytorch(add):
    assert issubclass(add, torch.autograd.Function)
    inputs = leaf(3, 4), leaf(3, 4)
    assert torch.autograd.gradcheck(lambda x, y: add.apply(x, y, smooth=2), inputs)
    torch.library.opcheck(add.registered.overload, (*inputs, 2.0))


@each_backend
def test_an_operator_and_a_kernel_train(add, backend):
    cube = custom.autograd_function(Cube, CubeBackward)

    def model(x, y, smooth):
        return cube.apply(add.apply(x.T, y * 2, smooth=smooth).sum(1), scale=0.01)

    def reference(x, y, smooth):
        return 0.01 * (x.T + y * 2 + smooth * (x.T + y * 2).tanh()).sum(1) ** 3

    function = under(backend, model)
    for rows, smooth in (2, 2.0), (4, 0.25), (5, 0.5):
        assert_same_with_gradients(function, reference, leaf(3, rows), leaf(rows, 3), smooth)
    assert not ingot.torch.fallbacks()


@pytest.mark.full
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_under_inductor(add):
    def model(x, y):
        return add.apply(x, y, smooth=2)

    assert_same_with_gradients(under("inductor", model), model, leaf(3), leaf(3))


@each_backend
def test_integers_need_no_gradients(backend):
    pick = custom.autograd_function(Pick, PickBackward)
    function = under(backend, lambda at, x: pick.apply(at, x)[0])
    assert_same_with_gradients(function, lambda at, x: x[at], torch.tensor([2, 0, 2]), leaf(4))
    with pytest.raises(ingot.UserError, match="is out of range"):
        function(torch.tensor([4, 0, 2]), leaf(4))


@each_backend
@pytest.mark.usefixtures("add")
def test_a_missing_backward_is_an_error_in_backward(backend):
    x = leaf(3)
    y = under(backend, lambda x: Cube.operator(x) + custom.SmoothAdd(x.detach(), x.detach()) + x)(x)
    torch.testing.assert_close(y, x**3 + 3 * x + 0.5 * (2 * x).tanh())
    with pytest.raises(ingot.UserError, match="'Cube' has no backward"):
        y.sum().backward()


def test_a_second_derivative_is_right_or_an_error():
    x = leaf(3)
    once = custom.autograd_function(Cube, CubeBackward)
    (slope,) = torch.autograd.grad(once.apply(x).sum(), x, create_graph=True)
    with pytest.raises(ingot.UserError, match="'CubeBackward' has no backward"):
        (slope + x).sum().backward()
    twice = custom.autograd_function(Cube, custom.autograd_function(CubeBackward, CubeSecond))
    assert torch.autograd.gradgradcheck(lambda x: twice.apply(x, scale=2), x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_bad_call_is_refused(add):
    x = leaf(3)
    plain = x.detach()
    for action, cause in [
        (lambda: custom.autograd_function(custom.SmoothAdd, Cube), "must take the 2 inputs"),
        (lambda: custom.autograd_function(Cube, len), "takes operators and kernels"),
        (lambda: add.apply(x), r"takes the inputs \(x, y\), but got 1"),
        (lambda: add.apply(x, x, smoth=1), "no attribute 'smoth'"),
        (lambda: add.apply(x, x[:2]), "one type and one shape"),
        (lambda: Cube.operator(x.float()), "'x' must be f64"),
        (lambda: custom.SmoothAdd(x, x, out=np.empty(3)), "no gradient can pass"),
        (lambda: torch.func.jvp(lambda x: add.apply(x, x), (plain,), (plain,)), "forward mode"),
    ]:
        with pytest.raises(ingot.UserError, match=cause):
            action()


@pytest.mark.usefixtures("add")
def test_arrays_and_tensors_mix():
    x, out = torch.ones(2), torch.empty(2)
    assert custom.SmoothAdd(x, np.float32([1, 2]), smooth=0).tolist() == [2, 3]
    assert custom.SmoothAdd(x, x, smooth=0, out=out) is out
    assert out.tolist() == [2, 2]
    assert Cube.operator(np.float64([1, 2]), scale=2).tolist() == [2, 16]


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_kernel_that_writes_to_a_tensor_loses_no_gradient_silently(is_compiled):
    def model(x):
        y = torch.empty_like(x)
        Cube(x + 1, y, 1.0)
        return y * 2 + x

    x = leaf(3)
    y = (torch.compile(model, backend="ingot") if is_compiled else model)(x)
    torch.testing.assert_close(y, 2 * (x + 1) ** 3 + x)
    with pytest.raises(ingot.UserError, match="'Cube' has no backward"):
        y.sum().backward()
    Cube(torch.ones_like(x), x)
    assert x.is_leaf
    assert x.tolist() == [1, 1, 1]


def test_a_rebuilt_operator_takes_effect():
    Path("head.cpp").write_text(HEAD)

    def model(x):
        return ingot.custom.Head(x, count=4, shifts=[1, 2]) * 2

    functions = [under(backend, model, dynamic=True) for backend in (None, "aot_eager", "ingot")]
    for shift in 10, 20:
        custom.build_and_load("head", "head.cpp", None, [*QUICK, f"-DSHIFT={shift}"])
        for function in functions:
            for x in torch.arange(3.0), torch.arange(6.0):
                assert function(x).tolist() == ((x[:4] + shift + 3) * 2).tolist()
    assert not ingot.torch.fallbacks()


def layer_with(add):
    class Layer(torch.nn.Linear):
        def forward(self, x):
            return add.apply(super().forward(x), x, smooth=2) * 3

    return Layer(3, 3).eval()


class SmallCnn(torch.nn.Module):
    def __init__(self, add):
        super().__init__()
        nn, self.add = torch.nn, add
        self.stem = nn.Sequential(nn.Conv2d(2, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU())
        self.body = nn.Conv2d(8, 8, 3, padding=1)
        self.head = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(32, 3))
        self.shift = nn.Parameter(leaf(3))

    def forward(self, x):
        x = self.stem(x)
        logits = self.head(self.add.apply(self.body(x), x, smooth=2))
        return logits + Cube.operator(self.shift.detach()).float()


def losses_in_training(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    for x in batches:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), x[:, 0, 0, :3].argmax(1))
        loss.backward()
        optimizer.step()
        yield loss.item()


@pytest.mark.parametrize("strict", [False, True])
def test_a_cnn_trains_and_becomes_an_artifact_without_pytorch(add, strict):
    model, batches = SmallCnn(add), torch.randn(50, 16, 2, 8, 8)
    eagers = list(losses_in_training(copy.deepcopy(model), batches))
    losses = list(losses_in_training(under("ingot", model), batches))
    assert losses == pytest.approx(eagers, abs=1e-3)
    assert sum(losses[-10:]) < sum(losses[:10])
    assert not ingot.torch.fallbacks()

    model, x = model.eval(), batches[0]
    shapes = [{0: torch.export.Dim("n")}]
    program = torch.export.export(model, (x,), dynamic_shapes=shapes, strict=strict)
    ingot.compile(program).export_library("model.so")
    np.save("x.npy", x[:3])
    script = """import sys, numpy, ingot
numpy.save("y.npy", ingot.load_module("model.so")["main"](numpy.load("x.npy")))
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
    np.testing.assert_allclose(np.load("y.npy"), model(x[:3]).detach(), rtol=1e-5, atol=1e-6)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("route", ["dynamo", "program", "torchscript"])
def test_a_call_is_one_node_of_onnx(add, route):
    layer, x = layer_with(add), torch.randn(4, 3)
    if route == "torchscript":
        options = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}
    else:
        options = {"dynamic_shapes": [{0: torch.export.Dim("n")}]}
    source = torch.export.export(layer, (x,), **options) if route == "program" else layer
    torch.onnx.export(source, (x,), "layer.onnx", **options)
    nodes = onnx.load("layer.onnx").graph.node
    assert [x.op_type for x in nodes if x.domain == "custom"] == ["SmoothAdd"]
    y = ingot.compile("layer.onnx")["main"](x[:2])
    np.testing.assert_allclose(y, layer(x[:2]).detach(), rtol=1e-5, atol=1e-6)


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_the_gradients_of_the_cuda_example():
    custom.build_and_load("matmul", EXAMPLES / "scaled_matmul.cu", build_dir=".")
    matmul = custom.autograd_function(custom.ScaledMatmul, custom.ScaledMatmulBackward)
    for device in ["cpu"] + ["cuda"] * torch.cuda.is_available():
        inputs = leaf(3, 4, device=device), leaf(4, 5, device=device)
        assert torch.autograd.gradcheck(lambda a, b: matmul.apply(a, b, scale=0.5), inputs)
