#include "ops/matrix/spectra.hpp"

#include <cmath>

#include "base/vectors.hpp"
#include "ops/matrix/jacobi.hpp"
#include "ops/matrix/qr.hpp"

namespace ingot::matrix {
namespace {

Value has_failed(Value scale, const Rotated& rotated) {
  return squeeze(rotated.is_unfinished | ~less(scale, HUGE_VAL), {-2, -1});
}

/// The positions that sort a column of values, as a column.
Value order_of(Value values, bool descending) {
  return argsort(values, -2, values.dim(-2), descending);
}

Value sorted_values(Value values, Value order, DType type) {
  return cast(squeeze(lines(values, -2, order).real, {-1}), type);
}

/// `corner`, continued as an identity matrix.
Numbers extended(const Numbers& corner, const Sym& rows, const Sym& columns) {
  const Numbers ones = identity(corner, rows, columns);
  const Numbers padded = corner.each(
      [&](Value x) { return view(x, ones.real.shape(), std::identity(), Scalar(x.dtype(), 0)); });
  return choose(less(offsets(ones, -1, corner.columns()), 0), padded, ones);
}

/// Unit rows in the directions of orthogonal ones, the longest first. Reflections also give
/// directions to rows that are zero or mere noise.
Numbers directions_of(const Numbers& rows) {
  const Reflections factors = qr(transposed(rows));
  const Numbers q = factors.columns(rows.rows());
  const Value is_reversed = less(diagonal(factors.vectors).real, 0);
  return transposed(q.each([&](Value x) { return where(is_reversed, -x, x); }));
}

/// The rows of a pivoted factor R are nearly orthogonal already, so they need few sweeps.
Svd svd_of_tall(const Numbers& a, bool is_full) {
  const DType type = a.real.dtype();
  const Sym count = a.columns();
  const Numbers wide = converted(a, DType::F64);
  const Value scale = scale_of(wide, {-2, -1});
  const auto [factors, columns] = pivoted_qr(wide / scale);
  const Numbers top = factors.vectors.each([&](Value x) { return slice(x, -2, 0, count); });
  const Numbers r =
      choose(greater(offsets(top, -2), offsets(top, -1)), operand_like(scale, 0), top);
  const Rotated rotated =
      diagonalize(lines(r, -1, argsort(columns, -1, count, false)), Form::Gram, type);

  // The rounding of many rotations changes both matrices' rows by about the same factor.
  const Value drift = length(rotated.rotations, -1);
  const Value values = length(rotated.rows, -1) / drift * scale;
  const Value order = order_of(values, true);
  const Numbers left = adjoint(lines(rotated.rotations / drift, -2, order));
  return {converted(factors.times(extended(left, a.rows(), is_full ? a.rows() : count)), type),
          sorted_values(values, order, type),
          converted(directions_of(lines(rotated.rows, -2, order)), type),
          has_failed(scale, rotated)};
}

/// For sizes that are known only as the model runs.
Svd svd_of_either(const Numbers& a, bool is_full) {
  const Sym count = min(a.rows(), a.columns());
  const auto arm = [&](Body& body, bool is_tall) {
    const Numbers own = captured(body, is_tall ? a : adjoint(a));
    const Numbers tall = own.each([&](Value x) {
      return view(x, a.batch_and({max(a.rows(), a.columns()), count}), std::identity());
    });
    const Svd x = svd_of_tall(tall, is_full);
    const auto sized = [&](const Numbers& y, const Sym& rows, const Sym& columns) {
      return y.each([&](Value z) { return view(z, a.batch_and({rows, columns}), std::identity()); })
          .parts();
    };
    return joined(
        Values{x.values, x.has_failed},
        sized(is_tall ? x.u : adjoint(x.v_adjoint), a.rows(), is_full ? a.rows() : count),
        sized(is_tall ? x.v_adjoint : adjoint(x.u), is_full ? a.columns() : count, a.columns()));
  };
  Body tall(a.graph());
  Body flat(a.graph());
  const Values of_tall = arm(tall, true);
  const Values results = branch(less_equal(dim_value(a.graph(), a.columns() - a.rows()), 0), tall,
                                of_tall, flat, arm(flat, false));
  return {a.with_parts(results, 2), results[0], a.with_parts(results, 2 + a.parts().size()),
          results[1]};
}

}  // namespace

Eigensystem hermitian_eigensystem(const Numbers& a, bool is_lower) {
  const DType type = a.real.dtype();
  const Numbers given = converted(is_lower ? a : adjoint(a), DType::F64);
  const Value below = offsets(given, -2) - offsets(given, -1);
  const Numbers whole =
      choose(equal(below, 0), given.real, choose(greater(below, 0), given, adjoint(given)));
  const Value scale = scale_of(whole, {-2, -1});
  // Each row stays the matrix times that row of the rotations.
  const Rotated rotated = diagonalize(transposed(whole / scale), Form::Rayleigh, type);
  const Value squared_drift = inner_product(rotated.rotations, rotated.rotations, -1).real;
  const Value values =
      inner_product(rotated.rotations, rotated.rows, -1).real / squared_drift * scale;
  const Value order = order_of(values, false);
  return {sorted_values(values, order, type),
          converted(transposed(lines(rotated.rotations / sqrt(squared_drift), -2, order)), type),
          has_failed(scale, rotated)};
}

Svd svd(const Numbers& a, bool is_full) {
  if (provably_le(a.columns(), a.rows())) return svd_of_tall(a, is_full);
  if (!provably_le(a.rows(), a.columns())) return svd_of_either(a, is_full);
  const Svd x = svd_of_tall(adjoint(a), is_full);
  return {adjoint(x.v_adjoint), x.values, adjoint(x.u), x.has_failed};
}

}  // namespace ingot::matrix
