"""Factors, solves and determinants of real matrices.

Each algorithm is a loop with a step for each column, and has no blocks, so it suits small matrices.
It works on a *stack*, [rows, columns, batch], so that vectors run across the matrices.
"""

import math
from collections.abc import Callable
from typing import Any

from ingot.torch._ir import Expr, Shape, Size, Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import any_of, equal, log, maximum, not_equal, sqrt, where
from ingot.torch._lowerings.functions.elementary import exp2
from ingot.torch._lowerings.functions.float_bits import mantissa_and_exponent
from ingot.torch._lowerings.table import Op, aten, is_at_most, lowers

# On one core, Cholesky's factors of many matrices take twice LAPACK's time at this size, and nearly
# four times at 32. The other algorithms compare better. Below that count of elements, the time is
# too little to matter.
_LARGEST_SIZE = 16
_FEW_ELEMENTS = 1024
_NOWHERE = 2**31 - 1


def _check(op: Op, *operands: Value) -> None:
    for x in operands:
        if x.dtype not in ("float32", "float64"):
            raise Unsupported(f"it takes {x.dtype}")
        is_small = all(is_at_most(size, _LARGEST_SIZE) for size in x.shape[-2:])
        if not is_small and not is_at_most(math.prod(x.shape), _FEW_ELEMENTS):
            op.prefer_eager("PyTorch is faster for matrices that may be this large")


def _stack(x: Value, batch: Shape, rank: int = 2) -> Value:
    """`rank` counts the axes of one member."""
    own = x.shape[x.rank - rank :]
    flat = ir.reshape(ir.broadcast_to(x, [*batch, *own]), [math.prod(batch), *own])
    return ir.move_axis(flat, 0, -1)


def _unstack(x: Value, batch: Shape) -> Value:
    return ir.reshape(ir.move_axis(x, -1, 0), [*batch, *x.shape[:-1]])


def _transposed(a: Value, is_wanted: bool = True) -> Value:
    return ir.transpose(a, [1, 0, 2]) if is_wanted else a


def _row(a: Value, k: Size) -> Value:
    return ir.slice(a, 0, k, 1)


def _column(a: Value, k: Size) -> Value:
    return ir.slice(a, 1, k, 1)


def _diagonal(a: Value) -> Value:
    return ir.view(a, [ir.min_size(*a.shape[:2]), a.shape[2]], lambda i: [i[0], *i])


def _past(a: Value, axis: int, k: Size = 0) -> Value:
    """How far each row, or each column, is past the kth."""
    shape = [size if i == axis else 1 for i, size in enumerate(a.shape)]
    return a.graph.iota(shape, lambda i: i[axis] - k).cast("int32")


def _identity(like: Value) -> Value:
    return ir.broadcast_to(equal(_past(like, 0), _past(like, 1)).cast(like.dtype), like.shape)


def _rows_at(a: Value, positions: Value) -> Value:
    """`positions` is [rows, batch]."""
    shape = [positions.shape[0], *a.shape[1:]]
    return ir.gather(a, shape, lambda i: [ir.unsqueeze(positions, [1]), i[1], i[2]])


def _steps(
    count: Size, state: list[Value], step: Callable[..., list[Value]], is_reversed: bool = False
) -> Any:
    """`step` takes the loop's body, the step's number and the state, and gives the next state."""

    def run(body: Any, k: Size, carried: list[Value]) -> list[Value]:
        return step(body, count - 1 - k if is_reversed else k, *carried)

    return state if count == 0 else ir.repeat(state[0].graph, count, state, run)


def _first(flags: Value) -> Value:
    """LAPACK's `info`: the place of the first true flag, counted from 1, or else 0."""
    place = ir.reduce(where(flags, _past(flags, 0, -1), _NOWHERE), "min", [0])
    return where(equal(place, _NOWHERE), 0, place)


def _require_none(failures: Value, why: str) -> None:
    ir.require_true(~any_of(failures), why)


@lowers(aten._linalg_check_errors.default)
def _check_errors(op: Op, info: Value, *_: Any, **__: Any) -> None:
    _require_none(not_equal(info, 0), "a matrix is singular, or is not positive definite")


def _with_info(op: Op, info: Value, batch: Shape, check_errors: bool) -> Value:
    if check_errors:
        _check_errors(op, info)
    return _unstack(info, batch)


def _substitute(a: Value, b: Value, is_upper: bool, is_unit: bool = False) -> Value:
    """Solves a x = b, where only one triangle of `a` counts."""

    def step(body: Any, k: Size, b: Value) -> list[Value]:
        column, row = _column(body.capture(a), k), _past(b, 0, k)
        solved = _row(b, k) if is_unit else _row(b, k) / _row(column, k)
        is_open = row < 0 if is_upper else row > 0
        return [where(is_open, b - column * solved, where(equal(row, 0), solved, b))]

    return _steps(b.shape[0], [b], step, is_reversed=is_upper)[0]


@lowers(aten.linalg_solve_triangular.default)
def _solve_triangular(
    op: Op, a: Value, b: Value, *, upper: bool, left: bool, unitriangular: bool
) -> Value:
    _check(op, a, b)
    batch = op.shape[:-2]
    a, b = (_transposed(_stack(x, batch), not left) for x in (a, b))
    return _unstack(_transposed(_substitute(a, b, upper == left, unitriangular), not left), batch)


@lowers(aten.triangular_solve.default)
def _triangular_solve(
    op: Op, b: Value, a: Value, upper: bool, transpose: bool, is_unit: bool
) -> list[Value]:
    system = ir.move_axis(a, -1, -2) if transpose else a
    return [
        _solve_triangular(
            op, system, b, upper=upper != transpose, left=True, unitriangular=is_unit
        ),
        a,
    ]


@lowers(aten.linalg_cholesky_ex.default)
def _cholesky(op: Op, a: Value, *, upper: bool, check_errors: bool) -> list[Value]:
    def step(body: Any, k: Size, a: Value) -> list[Value]:
        pivot, column = _row(_column(a, k), k), _past(a, 1, k)
        factor = where(equal(_past(a, 0, k), 0), sqrt(pivot), _column(a, k) / sqrt(pivot))
        reduced = where(column > 0, a - factor * _transposed(factor), factor)
        # A pivot that fails stays on the diagonal, where it tells `info`.
        return [where((pivot > 0) & (column >= 0), reduced, a)]

    _check(op, a)
    batch = a.shape[:-2]
    [a] = _steps(a.shape[-1], [_transposed(_stack(a, batch), upper)], step)
    lower = where(_past(a, 0) >= _past(a, 1), a, 0)
    info = _with_info(op, _first(~(_diagonal(a) > 0)), batch, check_errors)
    return [_unstack(_transposed(lower, upper), batch), info]


@lowers(aten.cholesky_solve.default, aten._cholesky_solve_helper.default)
def _cholesky_solve(op: Op, b: Value, factor: Value, upper: bool) -> Value:
    _check(op, factor, b)
    batch = op.shape[:-2]
    lower = _transposed(_stack(factor, batch), upper)
    halfway = _substitute(lower, _stack(b, batch), is_upper=False)
    return _unstack(_substitute(_transposed(lower), halfway, is_upper=True), batch)


@lowers(aten.cholesky_inverse.default)
def _cholesky_inverse(op: Op, factor: Value, upper: bool) -> Value:
    batch = factor.shape[:-2]
    stack = _stack(factor, batch)
    _require_none(equal(_diagonal(stack), 0), "a matrix is singular")
    return _cholesky_solve(op, _unstack(_identity(stack), batch), factor, upper)


def _factor(a: Value) -> tuple[Value, Value]:
    """LU with partial pivoting, packed as LAPACK's getrf does. The pivots count from 1."""

    def step(body: Any, k: Size, a: Value, pivots: Value) -> list[Value]:
        row, column = _past(a, 0, k), _past(a, 1, k)
        sizes = where(row < 0, -1, abs(_column(a, k)))
        chosen = ir.arg_extreme(sizes, "max", 0).cast("int32")
        pivot_row = _rows_at(a, chosen)
        pivot = _column(pivot_row, k)

        def swapped(x: Value) -> Value:
            return where(equal(_past(a, 0), chosen), _row(x, k), x)

        factors = swapped(_column(a, k)) / where(equal(pivot, 0), 1, pivot)
        below = where(
            column > 0, swapped(a) - factors * pivot_row, where(column < 0, swapped(a), factors)
        )
        return [
            where(row > 0, below, where(row < 0, a, pivot_row)),
            where(equal(_past(pivots, 0, k), 0), chosen + 1, pivots),
        ]

    shape = _diagonal(a).shape
    lu, pivots = _steps(shape[0], [a, a.graph.full(shape, 0, "int32")], step)
    return lu, pivots


def _permutation(pivots: Value, count: Size, is_inverse: bool = False) -> Value:
    """Where the pivots take each row, or else where each row has come from."""

    def step(body: Any, k: Size, places: Value) -> list[Value]:
        here, there = body.graph.dim_value(k).cast("int32"), _row(body.capture(pivots), k) - 1
        return [where(equal(places, here), there, where(equal(places, there), here, places))]

    rows = pivots.graph.iota([count, pivots.shape[1]], 0).cast("int32")
    return _steps(pivots.shape[0], [rows], step, is_reversed=is_inverse)[0]


def _check_pivots(op: Op, pivots: Value, count: Size) -> None:
    _require_none(
        (pivots < 1) | (pivots > op.tensor(count, pivots.dtype)), "a pivot is out of range"
    )


def _solve_factored(lu: Value, pivots: Value, b: Value, is_transposed: bool) -> Value:
    places = _permutation(pivots, lu.shape[0], is_inverse=not is_transposed)
    if is_transposed:
        halfway = _substitute(_transposed(lu), b, is_upper=False)
        return _rows_at(_substitute(_transposed(lu), halfway, is_upper=True, is_unit=True), places)
    halfway = _substitute(lu, _rows_at(b, places), is_upper=False, is_unit=True)
    return _substitute(lu, halfway, is_upper=True)


def _solve(
    op: Op, lu: Value, pivots: Value, b: Value, batch: Shape, left: bool, adjoint: bool
) -> Value:
    _check(op, lu, b)
    b = _transposed(_stack(b, batch), not left)
    x = _solve_factored(_stack(lu, batch), _stack(pivots, batch, 1), b, adjoint == left)
    return _unstack(_transposed(x, not left), batch)


@lowers(aten.linalg_lu_solve.default)
def _lu_solve(op: Op, lu: Value, pivots: Value, b: Value, *, left: bool, adjoint: bool) -> Value:
    _check_pivots(op, pivots, lu.shape[-1])
    return _solve(op, lu, pivots, b, op.shape[:-2], left, adjoint)


@lowers(aten.linalg_lu_factor_ex.default)
def _lu_factor(op: Op, a: Value, *, pivot: bool = True, check_errors: bool = False) -> list[Value]:
    if not pivot:
        raise Unsupported("it must pivot")
    _check(op, a)
    batch = a.shape[:-2]
    lu, pivots = _factor(_stack(a, batch))
    info = _with_info(op, _first(equal(_diagonal(lu), 0)), batch, check_errors)
    return [_unstack(lu, batch), _unstack(pivots, batch), info]


@lowers(aten.lu_unpack.default)
def _lu_unpack(
    op: Op, lu: Value, pivots: Value, _: bool = True, has_pivots: bool = True
) -> list[Value]:
    batch, (rows, columns) = lu.shape[:-2], lu.shape[-2:]
    count, stack = ir.min_size(rows, columns), _stack(lu, batch)
    depth = _past(stack, 0) - _past(stack, 1)
    lower = ir.slice(where(depth > 0, stack, _identity(stack)), 1, 0, count)
    upper = ir.slice(where(depth > 0, 0, stack), 0, 0, count)
    permutation = None
    if has_pivots:
        if pivots.shape != [*batch, count]:
            raise Unsupported("the pivots don't fit the factors")
        _check_pivots(op, pivots, rows)
        places = _unstack(_permutation(_stack(pivots, batch, 1), rows), batch)
        permutation = equal(ir.unsqueeze(places, [-1]), op.graph.iota([rows], 0).cast("int32"))
    return [permutation, _unstack(lower, batch), _unstack(upper, batch)]


@lowers(aten.linalg_lu.default)
def _lu(op: Op, a: Value, *, pivot: bool) -> list[Value]:
    lu, pivots, _ = _lu_factor(op, a, pivot=pivot)
    return _lu_unpack(op, lu, pivots)


@lowers(aten._linalg_solve_ex.default)
def _solve_ex(op: Op, a: Value, b: Value, *, left: bool, check_errors: bool) -> list[Value]:
    lu, pivots, info = _lu_factor(op, a, check_errors=check_errors)
    is_vector = b.rank == 1 or b.shape == a.shape[:-1]
    batch = op.shape[: -1 if is_vector else -2]
    x = _solve(op, lu, pivots, ir.unsqueeze(b, [-1]) if is_vector else b, batch, left, False)
    return [ir.reshape(x, op.shape), lu, pivots, info]


@lowers(aten.linalg_inv_ex.default)
def _inverse(op: Op, a: Value, *, check_errors: bool) -> list[Value]:
    _check(op, a)
    batch = a.shape[:-2]
    lu, pivots = _factor(_stack(a, batch))
    info = _with_info(op, _first(equal(_diagonal(lu), 0)), batch, check_errors)
    return [_unstack(_solve_factored(lu, pivots, _identity(lu), False), batch), info]


def _determinant_factors(op: Op, a: Value) -> tuple[Value, list[Value]]:
    """The numbers whose product is the determinant, and the LU factors that its gradient needs."""
    _check(op, a)
    batch = a.shape[:-2]
    # PyTorch factors the transpose where that spares it a copy, and the gradient counts on it.
    lu, pivots = _factor(_transposed(_stack(a, batch), op.examples[0].is_contiguous()))
    signed = where(equal(pivots, _past(pivots, 0, -1)), _diagonal(lu), -_diagonal(lu))
    return _unstack(signed, batch), [_unstack(lu, batch), _unstack(pivots, batch)]


@lowers(aten._linalg_det.default)
def _det(op: Op, a: Value) -> list[Value]:
    factors, saved = _determinant_factors(op, a)
    return [ir.reduce(factors, "mul", [-1]), *saved]


@lowers(aten._linalg_slogdet.default)
def _slogdet(op: Op, a: Value) -> list[Value]:
    factors, saved = _determinant_factors(op, a)
    signs = (factors > 0).cast(a.dtype) - (factors < 0).cast(a.dtype)
    return [ir.reduce(signs, "mul", [-1]), ir.sum(log(abs(factors)), [-1]), *saved]


def _reflect(reflectors: Value, gains: Value, c: Value, is_transposed: bool) -> Value:
    """Multiplies by the Q that LAPACK's geqrf has packed."""

    def step(body: Any, k: Size, c: Value) -> list[Value]:
        row = _past(c, 0, k)
        normal = where(row > 0, _column(body.capture(reflectors), k), equal(row, 0).cast(c.dtype))
        projection = ir.sum(where(row < 0, 0, normal * c), [0], True) * _row(body.capture(gains), k)
        return [where(row < 0, c, c - normal * projection)]

    return _steps(gains.shape[0], [c], step, is_reversed=not is_transposed)[0]


@lowers(aten.linalg_householder_product.default)
def _householder_product(op: Op, a: Value, gains: Value) -> Value:
    _check(op, a)
    batch = a.shape[:-2]
    stack = _stack(a, batch)
    return _unstack(_reflect(stack, _stack(gains, batch, 1), _identity(stack), False), batch)


@lowers(aten.ormqr.default)
def _ormqr(op: Op, a: Value, gains: Value, c: Value, left: bool, transpose: bool) -> Value:
    _check(op, a, c)
    batch = a.shape[:-2]
    c = _transposed(_stack(c, batch), not left)
    c = _reflect(_stack(a, batch), _stack(gains, batch, 1), c, transpose == left)
    return _unstack(_transposed(c, not left), batch)


@lowers(aten.linalg_matrix_exp.default)
def _matrix_exp(op: Op, a: Value) -> Value:
    """Halves each matrix until its norm is below 1, sums Taylor's series, and squares that back."""

    def halvings_for(norm: Expr) -> Expr:
        return maximum(mantissa_and_exponent(norm)[1], 0).cast(norm.dtype)

    def add_term(body: Any, k: Size, total: Value) -> list[Value]:
        divisor = body.graph.dim_value(k + 1).cast(total.dtype)
        return [_identity(total) + _product(body.capture(small), total) / divisor]

    def square(body: Any, k: Size, x: Value) -> list[Value]:
        is_due = body.graph.dim_value(k).cast(x.dtype) < body.capture(halvings)
        return [where(is_due, _product(x, x), x)]

    _check(op, a)
    batch = a.shape[:-2]
    # Each squaring doubles the error.
    stack = _stack(a, batch).cast("float64")
    norms = ir.reduce(ir.sum(abs(stack), [0]), "max", [0])
    halvings = ir.map([norms], halvings_for)
    small = ir.map([stack, halvings], lambda x, count: x * exp2(-count))
    [total] = _steps(
        12 if a.dtype == "float32" else 18, [_identity(stack)], add_term, is_reversed=True
    )
    most = maximum(ir.reduce(halvings, "max", [0]), 0).cast("int64")
    return _unstack(_steps(ir.bind_dim(most, "the count of squarings"), [total], square)[0], batch)


def _product(a: Value, b: Value) -> Value:
    return ir.sum(ir.unsqueeze(a, [2]) * b, [1])
