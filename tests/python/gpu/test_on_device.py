"""Beside PyTorch on a real CUDA device. Elsewhere these are skipped."""

import copy

import onnx.parser
import pytest
import torch

import ingot
import ingot.torch

pytestmark = pytest.mark.skipif(
    not (ingot.device_count("cuda") and torch.cuda.is_available()), reason="there is no CUDA device"
)

# About a tenth of a second, for which a stream's launches stay queued.
BUSY_CYCLES = 200_000_000


def compiled(graph):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {graph}')
    return ingot.compile(model, "auto")["main"]


@pytest.fixture(scope="module")
def gram():
    """Two kernels, with memory between them."""
    return compiled("""(float16[n,64] x) => (float16[n,n] y) {
        r = Relu(x) t = Transpose(r) y = MatMul(r, t) }""")


def quarters(*shape):
    return (torch.randint(-3, 4, shape, device="cuda") / 4).half()


def expected_gram(x):
    return x.relu() @ x.relu().T


def test_a_temporary_outlives_a_launch_on_another_stream(gram):
    x, side = quarters(256, 64), torch.cuda.Stream()
    gram(x)
    with torch.cuda.stream(side):
        torch.cuda._sleep(BUSY_CYCLES)
    with ingot.cuda_stream(side.cuda_stream):
        y = gram(x.clone())
    others = [torch.full_like(x, 7) for _ in range(4)]
    assert torch.equal(torch.from_dlpack(y), expected_gram(x)), others


def test_an_output_outlives_a_reader_on_another_stream(gram):
    x, side = quarters(256, 64), torch.cuda.Stream()
    y = gram(x)
    with torch.cuda.stream(side):
        lent = torch.from_dlpack(y)
        torch.cuda._sleep(BUSY_CYCLES)
        kept = lent.clone()
    del y, lent
    gram(-x)
    torch.cuda.synchronize()
    assert torch.equal(kept, expected_gram(x))


def test_a_call_is_captured_and_replayed(gram):
    x = quarters(72, 64)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), ingot.cuda_stream(torch.cuda.current_stream().cuda_stream):
        y = torch.from_dlpack(gram(x)) + 1
    gram(quarters(2000, 64))
    for _ in range(2):
        x.copy_(quarters(72, 64))
        graph.replay()
        assert torch.equal(y, expected_gram(x) + 1)


def test_tensors_that_are_not_aligned(gram):
    x, y = quarters(1 + 40 * 64)[1:].view(40, 64), quarters(1 + 40 * 40)[1:].view(40, 40)
    gram(x, out={"y": y})
    assert torch.equal(y, expected_gram(x))


def test_a_bad_index_is_an_error_that_the_device_survives():
    take = compiled("(float[5] x, int64[n] i) => (float[n] y) { y = Gather(x, i) }")
    x = torch.arange(5.0, device="cuda")
    with pytest.raises(ingot.UserError, match="out of range"):
        take(x, torch.tensor([1, 9], device="cuda"))
    assert take(x, torch.tensor([4, 2], device="cuda")).numpy().tolist() == [4, 2]


def convolutional():
    layers = [torch.nn.Conv2d(3, 32, 3, padding=1), torch.nn.BatchNorm2d(32), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers, torch.nn.Conv2d(32, 16, 3, 2)), torch.randn(4, 3, 20, 20)


def transformer():
    layer = torch.nn.TransformerEncoderLayer(128, 2, 256, 0.0, "gelu", batch_first=True)
    return layer, torch.randn(3, 72, 128)


@pytest.mark.parametrize("make", [convolutional, transformer])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 5e-2)])
def test_torch_compile_trains_on_the_users_stream(make, dtype, tolerance):
    torch.manual_seed(0)
    model, x = (y.to("cuda", dtype) for y in make())
    exact = copy.deepcopy(model).double()
    direction = torch.randn_like(exact(x.double()))

    def results(module, function, given):
        y = function(given)
        gradients = torch.autograd.grad(y, list(module.parameters()), direction.to(y.dtype))
        return y.double(), torch.cat([x.flatten() for x in gradients]).double()

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        ours = results(model, torch.compile(model, backend=ingot.torch.backend), x)
    torch.cuda.synchronize()
    for actual, expected in zip(ours, results(exact, exact, x.double()), strict=True):
        assert (actual - expected).norm() <= tolerance * expected.norm()
    assert not [x for x in ingot.torch.fallbacks() if "whole graph" in str(x)]
