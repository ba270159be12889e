#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/sym.hpp"
#include "ingot/dtype.hpp"

namespace ingot {

using Shape = std::vector<Sym>;
/// A position in a tensor: one expression for each axis.
using Index = std::vector<Sym>;
using Axes = std::vector<int>;

struct TensorType {
  DType dtype;
  Shape shape;

  bool operator==(const TensorType&) const = default;
  /// As in "f32[batch,3]".
  std::string str() const;
};

Shape to_shape(std::span<const int64_t> sizes);
/// As in "[batch,3]".
std::string shape_text(std::span<const Sym> shape);

Sym product(std::span<const Sym> shape);

/// The axes below `rank` that are not among `axes`, in order.
Axes other_axes(const Axes& axes, int rank);

/// The variables `<prefix>0`, `<prefix>1`... that range over a shape.
Index index_variables(std::span<const Sym> shape, std::string_view prefix = "i");

/// Between an index and its row-major position.
Sym linearize(std::span<const Sym> index, std::span<const Sym> shape);
Index delinearize(const Sym& position, std::span<const Sym> shape);

/// The extents of the digits, outermost first, that an index variable falls into when it is cut
/// wherever `index` divides it. Divisors that don't nest evenly are ignored.
Shape digit_extents(const Sym& variable, const Sym& extent, std::span<const Sym> index);

/// Keeping indices so bounds the work of each substitution, however long a chain of reshapes is.
bool is_simple(std::span<const Sym> index);

/// Binds each of `variables` to the value in the same place.
Bindings bind_all(std::span<const Sym> variables, std::span<const Sym> values);
Index substitute(std::span<const Sym> index, const Bindings& bindings);

}  // namespace ingot
