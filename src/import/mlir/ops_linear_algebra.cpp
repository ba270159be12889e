// Factors, solves and Fourier transforms.
#include "base/complex.hpp"
#include "import/mlir/operators.hpp"
#include "ops/fourier.hpp"

namespace ingot::mlir {
namespace {

Item transposed(const Item& x) {
  return each(x, [](Value part) { return move_axis(part, -1, -2); });
}

Item at(const Item& x, int axis, const Sym& position) {
  return each(x, [&](Value part) { return slice(part, axis, position, 1); });
}

Item mirrored(const Item& x, int axis) {
  return each(
      x, [&](Value part) { return slice(part, axis, part.dim(axis) - 1, part.dim(axis), -1); });
}

const Item& matrices(const Op& op, int position) {
  const Item& x = op.input(position);
  if (x.rank() < 2 || !is_float(x.real.dtype()))
    fail("operand {} must be matrices of floats, but is {}", position, x);
  return x;
}

Item widened(const Item& x) { return each(x, widen); }

/// Takes a step for each row. `step` gives what is left of `start`, and a row of the result.
Item eliminate(
    const Item& start,
    const std::function<std::pair<Item, Item>(Body&, const Sym&, const Item& left)>& step) {
  const Values results =
      repeat(start.real.graph(), start.real.dim(-2), leaves_of({start}),
             [&](Body& body, const Sym& row, const Values& now) {
               const auto [left, done] = step(body, row, with_leaves({start}, now)[0]);
               return leaves_of({left, each(done, [](Value x) { return squeeze(x, {-2}); })});
             });
  return each(with_leaves({start, start}, results)[1], [](Value x) { return move_axis(x, 0, -2); });
}

/// The upper factor, from the upper triangle.
Item upper_cholesky(const Item& a) {
  const Sym size = a.real.dim(-1);
  a.real.graph().require_equal(a.real.dim(-2), size, "the matrices must be square");
  return eliminate(a, [&](Body& body, const Sym& k, const Item& left) {
    const Item whole = divide(at(left, -2, k), sqrt(at(at(left, -2, k), -1, k).real));
    const Value from_diagonal =
        iota(body.graph(), {size}, [&](const Index& i) { return i[0] - k; });
    const Item row{where(less(from_diagonal, 0), 0, whole.real),
                   whole.imag ? where(less_equal(from_diagonal, 0), 0, whole.imag) : Value()};
    return std::pair(left - conjugate(transposed(row)) * row, row);
  });
}

Item cholesky(const Item& a, bool is_lower) {
  return convert(
      is_lower ? transposed(upper_cholesky(transposed(widened(a)))) : upper_cholesky(widened(a)),
      a.dtype());
}

/// Solves a x = b, where only the lower triangle of `a` counts.
Item substitute_forward(const Item& a, const Item& b, bool has_unit_diagonal) {
  return eliminate(b, [&](Body& body, const Sym& k, const Item& left) {
    const Item column = at(each(a, [&](Value x) { return body.capture(x); }), -1, k);
    const Item row =
        has_unit_diagonal ? at(left, -2, k) : divide(at(left, -2, k), at(column, -2, k));
    // The rows above are done, so what the other triangle does to them is of no account.
    return std::pair(left - column * row, row);
  });
}

struct Solve {
  bool is_left;
  bool is_lower;
  bool has_unit_diagonal;
  bool transposes;
  bool conjugates;
};

Item solve(const Op& op, Solve how) {
  Item a = widened(matrices(op, 0));
  Item b = widened(how.is_left ? matrices(op, 1) : transposed(matrices(op, 1)));
  if (a.dtype() != b.dtype()) fail("{} and {} must have one element type", a, b);
  a = with_shape(a, joined(part(b.shape(), 0, b.rank() - 1), Shape{b.real.dim(-2)}));
  if (how.conjugates) a = conjugate(a);
  if (how.transposes == how.is_left) {
    a = transposed(a);
    how.is_lower = !how.is_lower;
  }
  const Item x = how.is_lower ? substitute_forward(a, b, how.has_unit_diagonal)
                              : mirrored(substitute_forward(mirrored(mirrored(a, -1), -2),
                                                            mirrored(b, -2), how.has_unit_diagonal),
                                         -2);
  return convert(how.is_left ? x : transposed(x), op.input(1).dtype());
}

Item triangular_solve_op(Op& op) {
  const std::string_view kind = op.attribute("transpose_a").text;
  if (kind != "NO_TRANSPOSE" && kind != "TRANSPOSE" && kind != "ADJOINT")
    fail("transpose_a is {}", quote(kind));
  return solve(op, {op.integer("left_side") != 0, op.integer("lower") != 0,
                    op.integer("unit_diagonal") != 0, kind != "NO_TRANSPOSE", kind == "ADJOINT"});
}

// JAX calls LAPACK for these on a CPU. Its options are the codes of letters.
Item lapack_solve_op(Op& op) {
  const Item x =
      solve(op, {op.integer("side") == 'L', op.integer("uplo") == 'L', op.integer("diag") == 'U',
                 op.integer("trans_x") != 'N', op.integer("trans_x") == 'C'});
  return op.count_without_shapes() > 2 ? x * op.scalar(2) : x;
}

Items lapack_cholesky_op(Op& op) {
  const Item factor = cholesky(matrices(op, 0), op.integer("uplo") == 'L');
  return {factor,
          cast(reduce(~less(abs(factor.real), HUGE_VAL), ScalarOp::Or, {-2, -1}), DType::I32)};
}

Item transform_along(const Item& x, int axis, Direction direction) {
  const Values parts = transformed(
      leaves_of({x}), [&](Value part) { return unsqueeze(move_axis(part, axis, -1), {-2}); });
  const Value y = fourier_transform(concat(parts, -2), direction);
  return each(from_interleaved(move_axis(y, -2, -1)),
              [&](Value part) { return move_axis(part, -1, axis); });
}

/// The spectrum of a real signal of this length, from its first half.
Item whole_spectrum(const Item& half, const Sym& length) {
  const Sym count = half.real.dim(-1);
  const Item rest = conjugate(
      each(half, [&](Value x) { return slice(x, -1, length - count, length - count, -1); }));
  return each(half, rest, [](Value a, Value b) { return concat({a, b}, -1); });
}

Item fft_op(Op& op) {
  const std::string_view kind = op.word({"fft_type", "type"});
  const Shape lengths = to_shape(op.integers({"fft_length", "length"}));
  Item x = op.input(0);
  if (!contains(std::array{"FFT", "IFFT", "RFFT", "IRFFT"}, kind))
    fail("its type, {}, is not one of FFT, IFFT, RFFT, IRFFT", quote(kind));
  if (lengths.empty() || lengths.size() > x.rank() || !is_float(x.real.dtype()) ||
      bool{x.imag} == (kind == "RFFT"))
    fail("it can't transform {}", x);
  if (contains(lengths, 0) || contains(op.result_type().shape, 0))
    return convert(full(op.graph(), op.result_shape(), {DType::F32, 0}), op.result_type().element);
  const Sym half = lengths.back() / 2 + 1;
  const int first = x.rank() - lengths.size();
  x = with_shape(widened(x), joined(part(x.shape(), 0, first), part(lengths, 0, lengths.size() - 1),
                                    Shape{kind == "IRFFT" ? half : lengths.back()}));

  const Direction direction = kind.starts_with('I') ? Direction::Backward : Direction::Forward;
  if (kind == "RFFT")
    x = each(transform_along(x, -1, direction),
             [&](Value part) { return slice(part, -1, 0, half); });
  for (int axis = first; axis < x.rank() - 1; ++axis) x = transform_along(x, axis, direction);
  if (kind != "RFFT")
    x = transform_along(kind == "IRFFT" ? whole_spectrum(x, lengths.back()) : x, -1, direction);
  if (direction == Direction::Backward)
    x = divide(x, operand_like(x.real, product(lengths).constant_term()));
  return kind == "IRFFT" ? x.real : x;
}

}  // namespace

Family linear_algebra_operators() {
  return {
      {"@lapack_cpotrf_ffi", lapack_cholesky_op},
      {"@lapack_ctrsm_ffi", lapack_solve_op},
      {"@lapack_dpotrf_ffi", lapack_cholesky_op},
      {"@lapack_dtrsm_ffi", lapack_solve_op},
      {"@lapack_spotrf_ffi", lapack_cholesky_op},
      {"@lapack_strsm_ffi", lapack_solve_op},
      {"@lapack_zpotrf_ffi", lapack_cholesky_op},
      {"@lapack_ztrsm_ffi", lapack_solve_op},
      {"stablehlo.cholesky",
       [](Op& op) { return cholesky(matrices(op, 0), op.integer("lower", 0) != 0); }},
      {"stablehlo.fft", fft_op},
      {"stablehlo.triangular_solve", triangular_solve_op},
  };
}

}  // namespace ingot::mlir
