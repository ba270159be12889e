"""What the samples of PyTorch's table don't reach, of indexing, ordering and resampling."""

import math

import pytest
import torch
from torch._decomp import decomposition_table
from torch.nn import functional

import ingot
import opinfo
from aten_calls import calls_made_by, check_call
from ingot._errors import UserError
from ingot.torch._ir import Unsupported
from ingot.torch._lowerings.table import LOWERINGS

aten = torch.ops.aten
nan, inf = math.nan, math.inf
pytestmark = pytest.mark.filterwarnings("ignore")


def check(function, *tensors):
    """Interprets each call of ATen, forward and backward, beside eager PyTorch."""
    calls = calls_made_by(function, tensors)
    assert calls
    for call in calls:
        check_call(*call)


def check_compiled(function, *tensors):
    ingot.torch.clear_fallbacks()
    got = opinfo.run(function, tensors)
    for each in zip(got, opinfo.run(function.__wrapped__, tensors), strict=True):
        opinfo.assert_alike(*each)
    assert not ingot.torch.fallbacks()


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).requires_grad_()


ODD = torch.tensor(
    [
        [1, 3, 3, 0, 1, 1],
        [2, nan, 2, nan, -inf, 5],
        [-inf, -inf, 0, inf, inf, 0],
        [7, 7, 7, 7, 7, 7],
    ]
)
ON_ODD_ROWS = {
    "argmax": lambda x: x.argmax(1),
    "min": lambda x: x.min(1),
    "sort": lambda x: x.sort(1, descending=True),
    "median": lambda x: (x.median(1), x.median()),
    "nanmedian": lambda x: (x.nanmedian(1), x.nanmedian()),
    "mode": lambda x: aten.mode(x[::2], 1),
    "cummax": lambda x: (x.cummax(1), x.cummin(1)),
    "cumprod": lambda x: (x.cumprod(1), x.cumsum(1)),
    "logcumsumexp": lambda x: x.logcumsumexp(1),
    "searchsorted": lambda x: [torch.searchsorted(x.sort(1)[0], x, right=r) for r in (False, True)],
    "bucketize": lambda x: torch.bucketize(x, torch.tensor([0, 1, 1, 5])),
    "isin": lambda x: (torch.isin(x, x[1]), torch.isin(x, x[:2].repeat(1, 4))),
    "histc": lambda x: (x.histc(7, 0, 7), x[3].histc(4)),
    "tril": lambda x: (x.tril(1), x.triu(-1), x.diag_embed(1)),
    "scatter_reduce": lambda x: x.scatter_reduce(1, torch.eye(4, 6).long(), x, "amax"),
    "max_bags": lambda x: functional.embedding_bag(
        torch.tensor([1, 0, 0, 1, 3, 3]), x, torch.tensor([0, 2, 2, 4]), mode="max"
    ),
}


@pytest.mark.parametrize("name", ON_ODD_ROWS)
def test_ties_nan_and_infinities(name):
    check(ON_ODD_ROWS[name], ODD)


@pytest.mark.parametrize("reduce", ["max", "prod"])
def test_segments_with_ties_and_zeros(reduce):
    x = torch.tensor([2.0, 2, 0, 3, 0, 0, 4, 4, 4, 1, 1], requires_grad=True)
    check(lambda x: torch.segment_reduce(x, reduce, lengths=torch.tensor([2, 2, 2, 3, 2])), x)


def test_ties_that_pytorch_leaves_open_stay_eager():
    x = torch.arange(40) % 3
    check(lambda x: x.sort(stable=True), x)
    for function in torch.sort, torch.mode, lambda x: x.topk(2):
        with pytest.raises(Unsupported, match="equal elements"):
            check(function, x)


def test_ties_do_not_matter_where_no_position_is_read():
    def function(x):
        return x.msort(), x.topk(2).values, x.kthvalue(3).values

    check_compiled(torch.compile(function, backend="ingot"), torch.arange(40) % 3)
    assert torch.compile(lambda x: x.msort(), backend="ingot")(noise(40)).requires_grad
    assert [x.operator for x in ingot.torch.fallbacks()] == ["aten.sort.default"]


def test_unsafe_splits_are_views():
    def function(x):
        return [*x.unsafe_chunk(2, 1), *x.sin().unsafe_split_with_sizes([1, 2])]

    compiled, x = torch.compile(function, backend="ingot"), noise(3, 4)
    check_compiled(compiled, x)
    assert compiled(x)[1].data_ptr() == x[:, 2:].data_ptr()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_scatters_of_narrow_floats_round_once(dtype):
    x, ones = torch.zeros(2, 2, dtype=dtype), torch.ones(3000, 2, dtype=dtype)
    index = torch.zeros(3000, 2, dtype=torch.int64)
    check(lambda x: x.scatter_add(0, index, ones), x)
    check(lambda x: x.scatter_reduce(0, index, ones, "mean"), x)
    check(lambda x: x.index_add(0, index[:, 0], ones), x)


@pytest.mark.parametrize("shape", [(), (1, 1, 5), (3, 5), (2, 3, 1)])
@pytest.mark.parametrize("accumulate", [False, True])
def test_index_put_under_a_mask(shape, accumulate):
    mask = torch.tensor([[True, False], [True, True]])
    x, values = noise(2, 2, 2, 5).detach(), noise(*shape).detach()
    check(lambda x: aten.index_put(x, [None, mask], values, accumulate), x)


def test_repeats_with_a_known_total():
    check(lambda n: torch.repeat_interleave(n, output_size=6), torch.tensor([0, 2, 0, 1, 3, 0]))


OUT_OF_RANGE = {
    "index": (aten.index.Tensor, lambda x, i: (x, [i - 8])),
    "index_select": (aten.index_select.default, lambda x, i: (x, 0, -i)),
    "index_put": (aten.index_put.default, lambda x, i: (x, [i], x[0])),
    "scatter": (aten.scatter.value, lambda x, i: (x, 1, i[None], 1.0)),
    "nll_loss": (aten.nll_loss_forward.default, lambda x, i: (x, i, None, 1, -100)),
    "max_unpool": (
        aten.max_unpool2d.default,
        lambda x, i: (x[:, None, :1], (i + 1)[:, None, None], [2, 2]),
    ),
    "masked_scatter": (aten.masked_scatter.default, lambda x, i: (x, i >= 0, x[0])),
    "_assert_async": (aten.binary_cross_entropy.default, lambda x, i: (x, x)),
}


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_what_eager_refuses_fails(name):
    target, make = OUT_OF_RANGE[name]
    arguments = make(noise(3, 3).detach(), torch.tensor([3, 0, 1]))
    with pytest.raises((RuntimeError, IndexError)):
        target(*arguments)
    with pytest.raises(UserError):
        check_call(target, arguments, {}, None)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "nearest-exact"},
        *({"mode": m, "align_corners": a} for m in ("bilinear", "bicubic") for a in (False, True)),
        *({"mode": m, "antialias": True} for m in ("bilinear", "bicubic", "lanczos")),
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_resizing(options):
    for size in (
        {"size": (1, 82)},
        {"size": (57, 14)},
        {"size": (130, 6)},
        {"scale_factor": (0.37, 3)},
        {"scale_factor": (2.3, 0.5)},
    ):
        check(
            lambda x, size=size: functional.interpolate(x, **size, **options), noise(1, 2, 19, 14)
        )


def test_a_factor_that_pytorchs_kernels_disagree_on_stays_eager():
    with pytest.raises(Unsupported, match="gives the size"):
        check(lambda x: functional.interpolate(x, scale_factor=2.1), noise(1, 1, 4, 4))


def test_upsampling_reaches_the_backend_whole_and_keeps_its_sizes_open():
    torch.compiler.reset()
    kernels = dict(aten.upsample_bilinear2d.vec.py_kernels)

    @torch.compile(backend="ingot", dynamic=True)
    def double(x):
        return functional.interpolate(x, scale_factor=2, mode="bilinear")

    check_compiled(double, noise(2, 3, 5, 7))
    with torch.compiler.set_stance("fail_on_recompile"):
        check_compiled(double, noise(2, 3, 9, 4))
    assert aten.upsample_bilinear2d.vec.py_kernels == kernels


def test_sizes_and_integers_that_no_formula_of_dimensions_gives():
    torch.compiler.reset()

    @torch.compile(backend="ingot", dynamic=True)
    def resize(x, margin):
        return functional.pad(functional.interpolate(x, scale_factor=1.7), (margin, 1))

    check_compiled(resize, noise(2, 3, 5), -2)
    check_compiled(resize, noise(2, 3, 11), -4)


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_sampling_far_from_the_image(rank, padding):
    image = noise(1, 2, *[1, 3, 4][-rank:])
    grid = (5 * noise(1, *[2] * rank, rank)).detach().requires_grad_()
    for mode in ["bilinear", "nearest", "bicubic"][: 5 - rank]:
        for aligns in False, True:
            check(lambda *x, a=(mode, padding, aligns): functional.grid_sample(*x, *a), image, grid)


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_padding_that_also_crops(mode):
    check(lambda x: functional.pad(x, (3, -2, -1, 4), mode), noise(2, 5, 6))


def test_as_strided_reads_the_storage_of_an_input_with_an_offset():
    def function(x):
        return x.as_strided([2, 2], [1, 2], 0) + x.as_strided([2, 2], [2, 1])

    torch.compiler.reset()
    compiled = torch.compile(function, backend="ingot")
    for start in 0, 3:
        x = torch.arange(12.0)[start : start + 6]
        torch.testing.assert_close(compiled(x), function(x))


def fills_its_own_tensor(x):
    return torch.ones_like(x).mul_(x).masked_fill_(x < 0, 0)


def writes_through_a_view(x):
    y = x.clone()
    y[0].zero_()
    return y


def writes_under_a_view(x):
    y = x.clone()
    view = y.view(-1)
    y.zero_()
    return view.view(x.shape)


def writes_its_argument(x):
    return x.zero_()


def test_a_decomposition_may_write_only_what_nothing_else_shares(monkeypatch):
    target, x = aten.special_airy_ai.default, noise(2, 3).detach()
    monkeypatch.delitem(LOWERINGS, target, raising=False)
    monkeypatch.setitem(decomposition_table, target, fills_its_own_tensor)
    check_call(target, (x,), {}, x.relu())
    for decomposition in writes_through_a_view, writes_under_a_view, writes_its_argument:
        monkeypatch.setitem(decomposition_table, target, decomposition)
        with pytest.raises(Unsupported, match="may be shared"):
            check_call(target, (x,), {}, None)
