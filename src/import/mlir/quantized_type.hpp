// MLIR's uniform quantised types, in which real = (stored - zero_point) * scale.
#pragma once

#include "import/mlir/cursor.hpp"

namespace ingot::mlir {

struct QuantizedType {
  DType expressed;
  /// The range of the stored integers, which may be narrower than their type's.
  int64_t lowest;
  int64_t highest;
  /// With one, there is a scale and a zero point for each position along it.
  std::optional<int64_t> axis;
  std::vector<double> scales;
  std::vector<int64_t> zero_points;

  bool operator==(const QuantizedType&) const = default;
};

/// Reads what follows "!quant.uniform" into the element of `type`.
void read_quantized_type(Cursor& in, Type& type);

}  // namespace ingot::mlir
