"""The factorisations for which JAX calls LAPACK, on easy matrices and on hard ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ingot
import ingot.jax

la = jnp.linalg


@pytest.fixture(autouse=True)
def in_64_bits():
    with jax.enable_x64():
        yield


def adjoint(x):
    return np.conj(np.swapaxes(x, -1, -2))


def draw(shape, dtype, seed=0):
    parts = np.random.default_rng(seed).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def hard_matrices(m, n, dtype):
    plain, limits = draw((m, n), dtype), np.finfo(dtype)
    q = np.linalg.qr(draw((m, m), dtype))[0]
    repeated = (q * (np.arange(m) % 3 - 1)) @ adjoint(q)
    return np.stack(
        [
            plain,
            plain * 0,
            np.eye(m, n),
            np.eye(m, n)[::-1],
            np.ones((m, n)),
            plain[:, :2] @ plain[:2],
            repeated @ np.eye(m, n),
            1 / (1 + np.arange(m)[:, None] + np.arange(n)),
            plain * np.logspace(-12, 12, m)[:, None],
            plain * np.logspace(12, -12, n),
            plain * limits.max**0.9,
            plain * limits.tiny**0.75,
        ]
    ).astype(dtype)


def assert_near(ours, exact, like):
    """Each matrix is within a few roundings of the largest element of `like`, for each row."""
    size = np.abs(like).max(axis=(-2, -1), keepdims=True).astype(float)
    bound = 4 * max(like.shape[-2:]) * np.finfo(like.dtype).eps * size
    assert np.all(np.abs(ours - exact) <= bound), np.abs(ours - exact).max(axis=(-2, -1)) / bound.T


def assert_orthonormal(q):
    eye = np.eye(q.shape[-1], dtype=q.dtype)
    assert_near(adjoint(wide(q)) @ wide(q), eye, np.ones_like(q))


def wide(x):
    return np.asarray(x).astype(complex)


SHAPES = [(9, 9, "float32"), (12, 5, "float64"), (4, 7, "complex64")]


@pytest.mark.parametrize(("m", "n", "dtype"), SHAPES)
def test_lu_and_qr(m, n, dtype):
    def factors(x):
        lu = jax.vmap(jax.scipy.linalg.lu)
        return lu(x), la.qr(x, "complete"), jax.lax.linalg.qr(x, pivoting=True)

    a = hard_matrices(m, n, dtype)
    (p, lower, upper), (q, r), (pivoted_q, pivoted_r, order) = ours = ingot.jax.jit(factors)(a)
    assert_near(wide(p) @ wide(lower) @ wide(upper), a, a)
    assert_near(wide(q) @ wide(r), a, a)
    assert_orthonormal(np.asarray(q))
    assert_near(wide(pivoted_q) @ wide(pivoted_r), np.take_along_axis(a, order[:, None], -1), a)
    # The pivots and the signs are LAPACK's.
    for x, y in zip(*map(jax.tree.leaves, (ours, factors(a))), strict=True):
        assert_allclose(x[0], y[0], atol=1e-5)


@pytest.mark.parametrize(("m", "n", "dtype"), SHAPES)
def test_svd(m, n, dtype):
    a = hard_matrices(m, n, dtype)
    u, s, vh = map(np.asarray, ingot.jax.jit(la.svd)(a))
    assert_near(s[:, None], np.linalg.svd(wide(a), compute_uv=False)[:, None], a)
    assert_near(wide(u)[..., :n] * s[:, None] @ wide(vh)[:, :m], a, a)
    assert_orthonormal(u)
    assert_orthonormal(vh)


@pytest.mark.parametrize(
    ("n", "dtype", "triangle"), [(9, "float32", "L"), (16, "float64", "U"), (6, "complex128", "U")]
)
def test_eigh(n, dtype, triangle):
    given = hard_matrices(n, n, dtype)
    half = np.tril(given, -1) if triangle == "L" else np.triu(given, 1)
    a = half + adjoint(half) + given.real * np.eye(n, dtype=dtype)
    eigh = ingot.jax.jit(lambda x: la.eigh(x, triangle, symmetrize_input=False))
    w, v = map(np.asarray, eigh(given))
    assert_near(w[:, None], np.linalg.eigvalsh(wide(a))[:, None], a)
    assert_near(wide(a) @ wide(v), wide(v) * w[:, None], a)
    assert_orthonormal(v)


def test_subnormal_columns_get_orthonormal_reflections():
    a = (draw((5, 5), "float64") * 1e-43).astype("float32")
    assert_orthonormal(np.asarray(ingot.jax.jit(la.qr)(a).Q))


def test_a_matrix_that_is_not_finite_spoils_only_its_own_results():
    a = draw((3, 4, 4), "float32")
    jitted = ingot.jax.jit(
        lambda x: (la.svdvals(x), la.eigvalsh(x), la.det(x), la.qr(x)[1][:, 3, 3])
    )
    clean = jitted(a)
    a[1, 2, 1], a[2, 1, 0] = np.nan, np.inf
    for ours, before in zip(jitted(a), clean, strict=True):
        assert_array_equal(ours[0], before[0])
        assert np.isnan(ours[1]).all()
        assert not np.isfinite(ours[2]).any()


def assert_as_jax(function, *arguments):
    results = ingot.jax.jit(function)(*arguments), jax.jit(function)(*arguments)
    for ours, theirs in zip(*map(jax.tree.leaves, results), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9, strict=True)


def test_what_is_built_on_them():
    def everyday(a, b):
        flat = a[:, :2] @ b[:2]
        solved = la.solve(a, b), la.inv(a), jax.grad(la.det)(a), la.slogdet(a.at[:, 1].set(0))
        return solved, la.lstsq(flat, b)[::2], la.pinv(b.T)

    assert_as_jax(everyday, draw((5, 5), "float64"), draw((5, 3), "float64", 1))


def test_products_with_reflections():
    def products(a, taus, c):
        return [
            jax.lax.linalg.ormqr(a, taus, c, left=left, transpose=transpose)
            for left in (False, True)
            for transpose in (False, True)
        ]

    assert_as_jax(products, *(draw(x, "complex128") for x in [(4, 3), (3,), (4, 4)]))


@pytest.mark.parametrize("shape", [(0, 0), (0, 4, 4), (1, 1)])
def test_the_smallest_matrices(shape):
    def everything(a):
        return la.inv(a), la.slogdet(a), la.qr(a), la.eigh(a), la.svdvals(a), la.pinv(a)

    assert_as_jax(everything, np.full(shape, -2.0))


def test_sizes_that_are_chosen_at_run_time():
    def spectra(a):
        gram = a @ a.mT + jnp.eye(a.shape[1])
        u, s, vh = la.svd(a, full_matrices=False)
        return s, u * s[:, None] @ vh, la.eigvalsh(gram), la.solve(gram, a)

    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, m, n"), "float64")
    compiled = ingot.compile(jax.export.export(jax.jit(spectra))(like))["main"]
    for shape in (2, 5, 3), (1, 1, 4), (3, 4, 6):
        a = draw(shape, "float64")
        for ours, theirs in zip(compiled(a), jax.jit(spectra)(a), strict=True):
            assert_allclose(ours, theirs, atol=1e-12)


def test_approximate_top_k_is_exact():
    def tops(x):
        lowest = jax.lax.approx_min_k(x, 2, reduction_dimension=0, aggregate_to_topk=False)
        return jax.lax.approx_max_k(x, 2), lowest

    assert_as_jax(tops, draw((2000, 5), "float32"))
