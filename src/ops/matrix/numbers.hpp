// Tensors that may be complex, and the arithmetic that the factorisations do on batches of
// matrices.
#pragma once

#include <functional>

#include "graph/builder.hpp"
#include "graph/control.hpp"

namespace ingot::matrix {

/// Floats, with `imag` if they are complex.
struct Numbers {
  Numbers(Value real = {}, Value imag = {}) : real(real), imag(imag) {}

  Graph& graph() const { return real.graph(); }
  Sym rows() const { return real.dim(-2); }
  Sym columns() const { return real.dim(-1); }
  /// The shape without the last two axes, and then `sizes`.
  Shape batch_and(const Shape& sizes) const;

  Numbers each(const std::function<Value(Value)>& change) const;
  Values parts() const { return imag ? Values{real, imag} : Values{real}; }
  /// As many parts as this has, from `values[first]` on.
  Numbers with_parts(const Values& values, size_t first = 0) const;

  Value real;
  Value imag;
};

Numbers operator+(const Numbers& a, const Numbers& b);
Numbers operator-(const Numbers& a, const Numbers& b);
Numbers operator*(const Numbers& a, const Numbers& b);
Numbers operator/(const Numbers& a, const Numbers& b);
Numbers choose(Value condition, const Numbers& a, const Numbers& b);
Numbers conjugate(const Numbers& x);
Numbers converted(const Numbers& x, DType part_type);
Numbers captured(Body& body, const Numbers& x);

/// |real| + |imag|, by which LAPACK chooses pivots.
Value rough_size(const Numbers& x);
Value squared_size(const Numbers& x);
/// A power of two near the largest element along `axes`, which stay. Dividing by it is exact.
Value scale_of(const Numbers& x, const Axes& axes);
/// The Euclidean length along an axis, which stays. No square overflows or underflows.
Value length(const Numbers& x, int axis);
/// The sum of conjugate(a) * b along an axis, which stays.
Numbers inner_product(const Numbers& a, const Numbers& b, int axis);

Numbers transposed(const Numbers& x);
inline Numbers adjoint(const Numbers& x) { return conjugate(transposed(x)); }
/// One row (axis -2) or one column (axis -1).
Numbers line(const Numbers& x, int axis, const Sym& position);
/// Rows or columns at `positions`, which has the rank of `x` and broadcasts to the result.
Numbers lines(const Numbers& x, int axis, Value positions);
/// With the line `position` and the line `other` of each matrix in each other's place.
Numbers exchanged(const Numbers& x, int axis, const Sym& position, Value other);
/// As a row.
Numbers diagonal(const Numbers& x);
/// Identity matrices with the batch and the type of `like`.
Numbers identity(const Numbers& like, const Sym& rows, const Sym& columns);
/// Each row's or each column's number, less `origin`. It broadcasts to `x`.
Value offsets(const Numbers& x, int axis, const Sym& origin = 0);

}  // namespace ingot::matrix
