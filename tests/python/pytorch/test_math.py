"""What PyTorch's table of operators doesn't try: extreme values, accuracy, and complex tensors."""

import math

import pytest
import torch
from torch import linalg, special

import ingot
import opinfo
from aten_calls import calls_made_by, check_call
from ingot.torch._ir import Unsupported

EXTREMES = torch.tensor(
    [0, -0.0, 1, -1, 0.5, -2.5, 3, 100, 1e-20, 1e-40, math.inf, -math.inf, math.nan]
)


def compiled(function):
    def in_python(*tensors):
        return function(*tensors)

    return torch.compile(in_python, backend="ingot")


def check_interpreted(function, *tensors):
    calls = calls_made_by(function, tensors)
    assert calls
    for call in calls:
        check_call(*call)


def check_compiled(function, *tensors):
    """With gradients, for the tensors that ask for them."""
    for each in zip(*(opinfo.run(f, tensors) for f in (compiled(function), function)), strict=True):
        opinfo.assert_alike(*each)
    assert not ingot.torch.fallbacks()


def named(names):
    return [getattr(torch, name, None) or getattr(special, name) for name in names.split()]


ELEMENTARY = named(
    "sin cos tan asin acos atan sinh cosh asinh acosh atanh expm1 log1p exp2 log2 log10"
)
ERROR_FUNCTIONS = named("erfc erfcx erfinv ndtri")
MONOTONIC_BESSEL = named(
    "i0 i0e i1 i1e modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0 "
    "scaled_modified_bessel_k1"
)
OSCILLATING = named("bessel_j0 bessel_j1 bessel_y0 bessel_y1 airy_ai spherical_bessel_j0")
GAMMA = [*named("lgamma digamma"), lambda x: torch.polygamma(3, x)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_functions_of_extreme_values(dtype, subtests):
    x = EXTREMES.to(dtype)
    others = named("sign signbit trunc angle frexp")
    for function in ELEMENTARY + ERROR_FUNCTIONS + MONOTONIC_BESSEL + OSCILLATING + GAMMA + others:
        with subtests.test(function.__name__):
            check_interpreted(function, x)
    a, b = torch.meshgrid(x, x[x.abs() != x[9]], indexing="ij")
    for function in named(
        "atan2 copysign floor_divide fmax fmin fmod hypot ldexp nextafter pow remainder zeta"
    ):
        with subtests.test(function.__name__):
            check_interpreted(function, a, b)


@pytest.mark.parametrize(
    ("functions", "largest", "floor"),
    [
        (ELEMENTARY, 3e38, 0),
        (ERROR_FUNCTIONS + MONOTONIC_BESSEL, 80, 0),
        (OSCILLATING + GAMMA, 8, 3),
    ],
    ids=["elementary", "monotonic", "with zeros"],
)
def test_float32_keeps_its_digits(functions, largest, floor):
    """Errors are relative to the result, or to `floor` if that is larger."""
    sizes = (
        torch.logspace(-30, math.log10(largest), 3000),
        torch.rand(3000) * 8,
        1 - torch.logspace(-7, 0, 300),
    )
    x = torch.cat([*sizes, *(-x for x in sizes)])
    results = compiled(lambda x: [f(x) for f in functions])(x)
    assert not ingot.torch.fallbacks()
    for function, got in zip(functions, results, strict=True):
        torch.testing.assert_close(
            got,
            function(x.double()).float(),
            rtol=2e-6,
            atol=max(2e-6 * floor, 1e-37),
            equal_nan=True,
            msg=lambda text, function=function: f"{function.__name__}: {text}",
        )


def test_float64_keeps_its_digits():
    functions = ERROR_FUNCTIONS + MONOTONIC_BESSEL + OSCILLATING + GAMMA + named("exp2 log2 log10")
    x = torch.cat(
        [torch.logspace(-300, 0, 300, dtype=torch.float64), torch.randn(2000).double() * 4]
    )
    results = compiled(lambda x: [f(x) for f in functions])(x)
    assert not ingot.torch.fallbacks()
    for function, got in zip(functions, results, strict=True):
        torch.testing.assert_close(got, function(x), rtol=1e-12, atol=1e-13, equal_nan=True)


def test_results_that_must_be_exact():
    def function(n, tens, a, b):
        return torch.exp2(n), torch.log2(torch.exp2(n)), torch.log10(tens), torch.fmod(a, b), a**0.5

    n, tens = torch.arange(-149.0, 128), (10 ** torch.arange(-37.0, 39).double()).float()
    a, b = torch.randn(2, 5000) * torch.exp2(torch.randint(-140, 120, (2, 5000)))
    # PyTorch's own fmod gives NaN where the quotient overflows.
    wanted = [x.float() for x in function(n.double(), tens.double(), a.double(), b.double())]
    torch.testing.assert_close(
        compiled(function)(n, tens, a, b), wanted, rtol=0, atol=0, equal_nan=True
    )


def test_small_powers_are_products():
    x = torch.randn(1000)
    got = compiled(lambda x: [x**2, x**3, x**4, x**-1, x**-2])(x)
    torch.testing.assert_close(
        got, [x * x, x * x * x, x * x * (x * x), 1 / x, 1 / (x * x)], rtol=0, atol=0
    )


def test_scalars_and_conversions_wrap_and_round_as_eagerly():
    def function(octets, narrow, floats):
        small = octets.to(torch.int8)
        comparisons = octets == 256, octets < -1, small > 200, narrow == 0.1
        return (
            *comparisons,
            small + 300,
            narrow - 0.1,
            floats.to(torch.uint8),
            floats.to(torch.int8),
        )

    given = (
        torch.arange(256).byte(),
        torch.tensor([0.1, 3]).bfloat16(),
        torch.tensor([-1.5, 300, 7.9]),
    )
    torch.testing.assert_close(compiled(function)(*given), function(*given), rtol=0, atol=0)


def test_integer_powers_and_divisors():
    a, b = torch.meshgrid(torch.arange(-12, 13), torch.arange(-3, 70), indexing="ij")
    check_compiled(lambda a, b: (a**b, a << b, a >> b, torch.gcd(a, b), torch.lcm(a, b)), a, b)


@pytest.mark.parametrize("function", [torch.remainder, torch.floor_divide])
def test_an_integer_divisor_of_zero_raises(function):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(function)(torch.tensor([4, 5]), torch.tensor([2, 0]))


def test_incomplete_gamma_for_shapes_of_any_size():
    # Past this, PyTorch stops its series before it has converged.
    a = torch.logspace(-3, 5, 400)[:, None]
    x = (a + torch.linspace(-5, 5, 41) * (a.sqrt() + 1)).abs()
    got = compiled(lambda a, x: (torch.igamma(a, x), torch.igammac(a, x)))(a, x)
    wanted = [f(a.double(), x.double()).float() for f in (torch.igamma, torch.igammac)]
    torch.testing.assert_close(got, wanted, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("kind", "tuvw")
def test_chebyshev_polynomials_of_any_degree(kind):
    x = torch.tensor([-1.5, -1, -0.3, 0, 0.9, 1, 2], dtype=torch.float64)[:, None]
    degrees = torch.tensor([-1, 0, 1, 2.7, 16, 17, 1001, 1e6], dtype=torch.float64)
    check_interpreted(getattr(special, f"chebyshev_polynomial_{kind}"), x, degrees)


@pytest.mark.parametrize(
    "name", ["hermite_polynomial_h", "hermite_polynomial_he", "legendre_polynomial_p"]
)
def test_recurrences_round_once_a_step(name):
    x = torch.linspace(-9, 9, 1000)
    function = getattr(special, name)
    exact = function(x.double(), 9)
    got, eager = (f(x, 9) for f in (compiled(function), function))
    assert (got / exact - 1).abs().mean() <= 1.01 * (eager / exact - 1).abs().mean()


@pytest.mark.parametrize("function", named("addbmm baddbmm"))
def test_a_factor_of_zero_ignores_the_addend_though_it_is_symbolic(function):
    def product(addend, a, beta):
        return function(addend, a, a, beta=beta)

    dynamic = torch.compile(product, backend="ingot", dynamic=True)
    addend, a = torch.full((3, 3), math.inf), torch.randn(2, 3, 3)
    for beta in 0, 2, 0:
        torch.testing.assert_close(dynamic(addend, a, beta), product(addend, a, beta))
    assert not ingot.torch.fallbacks()


def test_a_matrix_exponential_keeps_its_digits():
    x = 4 * torch.randn(3, 5, 5)
    got = compiled(torch.matrix_exp)(x)
    torch.testing.assert_close(got, torch.matrix_exp(x.double()).float())
    assert not ingot.torch.fallbacks()


@pytest.mark.parametrize("length", [1, 2, 7, 10])
def test_windows_and_frequencies(length):
    for window in named("bartlett_window blackman_window hamming_window"):
        check_interpreted(lambda f=window: [f(length), f(length, periodic=False)])
    check_interpreted(lambda: torch.hamming_window(length, True, 0.3, 0.2))
    check_interpreted(lambda: [torch.fft.fftfreq(length, 0.5), torch.fft.rfftfreq(length)])


def test_windows_and_frequencies_of_any_length():
    def function(x):
        return x * torch.hamming_window(len(x)) + torch.fft.fftfreq(len(x))

    dynamic = torch.compile(function, backend="ingot", dynamic=True)
    for x in torch.randn(6), torch.randn(9):
        torch.testing.assert_close(dynamic(x), function(x))
    assert not ingot.torch.fallbacks()


def complex_randn(*shape):
    return torch.randn(shape, dtype=torch.complex64, requires_grad=True)


def test_a_rotary_embedding_on_complex_numbers():
    def rotate(x, turns):
        pairs = torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * turns[:, None]).flatten(-2)

    check_compiled(rotate, torch.randn(2, 5, 3, 8, requires_grad=True), complex_randn(5, 4))


def test_complex_arguments_results_and_updates():
    def function(a, b, total):
        product = (a.T * (2 - 1j)) @ b.conj() / a[0, 0]
        total += product.detach().sum(0)
        return product, torch.cat([a, b.real]).exp(), a.abs(), a.angle(), a == b

    check_compiled(function, complex_randn(3, 4), complex_randn(3, 4), complex_randn(4).detach())


def test_lazy_conjugates_are_resolved():
    z = complex_randn(6)
    fast = compiled(lambda z: z * z)
    for x in z, z.conj(), z.conj().imag:
        torch.testing.assert_close(fast(x), x * x)
    given = torch.randn(6, dtype=z.dtype).conj()
    torch.testing.assert_close(*(torch.autograd.grad(y, z, given) for y in (fast(z), z * z)))
    assert not ingot.torch.fallbacks()


def test_a_real_lowering_never_takes_a_complex_tensor():
    [call] = calls_made_by(linalg.inv_ex, [complex_randn(3, 3).detach()])
    with pytest.raises(Unsupported):
        check_call(*call)


@pytest.mark.parametrize("length", [134, 400])
def test_long_fourier_transforms(length):
    def function(x):
        spectrum = torch.fft.rfft(x, norm="ortho")
        return torch.fft.ifft(spectrum), torch.fft.irfft(spectrum * spectrum, length + 1)

    check_compiled(function, torch.randn(3, length))


def test_large_transforms_and_matrices_run_eagerly():
    x = torch.randn(200, 200) + 50 * torch.eye(200)
    torch.testing.assert_close(
        compiled(lambda x: torch.fft.rfft(linalg.inv(x)))(x), torch.fft.rfft(linalg.inv(x))
    )
    eager = {x.operator for x in ingot.torch.fallbacks()}
    assert eager == {"aten.linalg_inv_ex.default", "aten._fft_r2c.default"}


@pytest.mark.parametrize("is_transposed", [False, True])
def test_solves_and_determinants_in_either_layout(is_transposed):
    def function(a, b):
        return linalg.solve(a, b), linalg.inv(a), linalg.slogdet(a).logabsdet

    a = torch.randn(7, 4, 4).requires_grad_()
    check_compiled(function, a.mT if is_transposed else a, torch.randn(4, 2, requires_grad=True))


def test_info_tells_which_matrices_failed():
    a = torch.tensor([[[2.0, 1], [1, 2]], [[1, 2], [2, 4]], [[0, 0], [0, 1]], [[1, 3], [3, 1]]])
    check_compiled(lambda a: (linalg.cholesky_ex(a).info, linalg.inv_ex(a).info, linalg.det(a)), a)


@pytest.mark.parametrize("function", [linalg.inv, linalg.cholesky])
@pytest.mark.parametrize("size", [3, 40])
def test_a_singular_matrix_raises_eagers_error(function, size):
    fast = compiled(function)
    torch.testing.assert_close(fast(torch.eye(size)), torch.eye(size))
    with pytest.raises(linalg.LinAlgError):
        fast(torch.ones(size, size))
