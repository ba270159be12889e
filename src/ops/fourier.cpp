#include "ops/fourier.hpp"

#include <bit>
#include <numbers>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/control.hpp"

namespace ingot {
namespace {

/// The longest transform that is one product with a matrix.
constexpr int64_t kLargestRadix = 64;

/// exp(+-2 pi i * steps / n), with the axis of parts before the last. Whole turns are taken out in
/// integers, so the error doesn't grow with the length.
Value roots_of_unity(Value steps, const Sym& n, Direction direction, DType type) {
  Graph& graph = steps.graph();
  const double turn = 2 * std::numbers::pi * static_cast<int>(direction);
  const Value angles = map({unsqueeze(steps, {-2}), dim_value(graph, n)}, [&](const Exprs& e) {
    return cast(e[0] % e[1], DType::F64) / cast(e[1], DType::F64) * turn;
  });
  return concat({cast(cos(angles), type), cast(sin(angles), type)}, -2);
}

/// The roots of order `n` for each product of a row and a column.
Value twiddles(Value like, const Sym& rows, const Sym& columns, const Sym& n, Direction direction) {
  const Value steps =
      iota(like.graph(), {rows, columns}, [](const Index& i) { return i[0] * i[1]; });
  return roots_of_unity(steps, n, direction, like.dtype());
}

Value times_i(Value x) { return concat({-slice(x, -2, 1, 1), slice(x, -2, 0, 1)}, -2); }

Value complex_product(Value x, Value factor) {
  const Value of_real_part = slice(x, -2, 0, 1) * factor;
  return x.dim(-2) == 1 ? of_real_part : of_real_part + slice(x, -2, 1, 1) * times_i(factor);
}

Value by_matrix(Value x, Direction direction) {
  const Sym& n = x.dim(-1);
  const Value roots = unsqueeze(twiddles(x, n, n, n, direction), {0});
  return contract(x, x.dim(-2) == 1 ? roots : concat({roots, times_i(roots)}, 0), 0, 2);
}

using Transform = std::function<Value(Value, Direction)>;

/// Cooley and Tukey's step: with the input as a matrix of `radix` rows, transforms each column,
/// multiplies by twiddles, and leaves each row to `rest`.
Value by_splitting(Value x, Direction direction, const Sym& radix, const Transform& rest) {
  const Sym& n = x.dim(-1);
  const Sym width = n / radix;
  const Value matrix = reshape(x, joined(part(x.shape(), 0, x.rank() - 1), Shape{radix, width}));
  // [..., width, 2, radix]
  const Value columns = complex_product(by_matrix(move_axis(matrix, -1, -3), direction),
                                        twiddles(x, width, radix, n, direction));
  // [..., radix, 2, width]
  const Value rows = rest(move_axis(move_axis(columns, -1, -3), -2, -1), direction);
  return reshape(move_axis(rows, -3, -1), joined(part(x.shape(), 0, x.rank() - 2), Shape{2, n}));
}

/// Bluestein's way: as 2jk = j^2 + k^2 - (k - j)^2, a transform of any length n is a convolution
/// with a chirp. That is done by `transform`, at a `length` of 2n - 1 or more that suits it.
Value by_chirp(Value x, Direction direction, const Sym& length, const Transform& transform) {
  Graph& graph = x.graph();
  const Sym& n = x.dim(-1);
  const Value position = iota(graph, {n}, 0);
  const Value chirp = roots_of_unity(position * position, 2 * n, direction, x.dtype());
  const Value lag = iota(graph, {length}, [&](const Index& i) { return min(i[0], length - i[0]); });
  const Value filter = roots_of_unity(-lag * lag, 2 * n, direction, x.dtype()) /
                       cast(dim_value(graph, length), x.dtype());

  const Value signal = complex_product(x, chirp);
  const Value padded = view(signal, joined(part(signal.shape(), 0, x.rank() - 1), Shape{length}),
                            std::identity(), Scalar(x.dtype(), 0));
  const Value spectrum =
      complex_product(transform(padded, Direction::Forward), transform(filter, Direction::Forward));
  return complex_product(slice(transform(spectrum, Direction::Backward), -1, 0, n), chirp);
}

Value of_fixed_length(Value x, Direction direction) {
  const int64_t n = x.dim(-1).constant_term();
  if (n <= kLargestRadix) return by_matrix(x, direction);
  for (int64_t radix = kLargestRadix; radix > 1; --radix) {
    if (n % radix == 0 && radix * radix <= n) {
      return by_splitting(x, direction, radix, of_fixed_length);
    }
  }
  const auto length = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * n - 1));
  return by_chirp(x, direction, length, of_fixed_length);
}

/// The graph can't grow with the length, so it has three steps, whose radix does.
Value of_open_length(Value x, Direction direction) {
  const Value least = cast(dim_value(x.graph(), 2 * x.dim(-1)), DType::F64);
  const Sym radix = bind_dim(cast(ceil(pow(least, 1.0 / 3)), DType::I64), "the radix");
  const Transform of_square = [&](Value y, Direction way) {
    return by_splitting(y, way, radix, by_matrix);
  };
  return by_chirp(x, direction, radix * radix * radix,
                  [&](Value y, Direction way) { return by_splitting(y, way, radix, of_square); });
}

}  // namespace

Value fourier_transform(Value x, Direction direction) {
  if (x.dim(-1).is_constant()) return of_fixed_length(x, direction);
  const Value is_short = less_equal(dim_value(x.graph(), x.dim(-1)), kLargestRadix);
  Body short_arm(x.graph());
  Body long_arm(x.graph());
  const Value if_short = by_matrix(short_arm.capture(x), direction);
  const Value if_long = of_open_length(long_arm.capture(x), direction);
  return branch(is_short, short_arm, {if_short}, long_arm, {if_long})[0];
}

}  // namespace ingot
