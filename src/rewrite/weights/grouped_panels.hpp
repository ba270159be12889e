// Storing weights in blocks in the order in which a grouped product reads them.
#pragma once

#include "ops/quantized/grouped_product.hpp"

namespace ingot {

struct GroupedPanels {
  /// From kWeightCodes on.
  Values operands;
  /// It is 0 if each part has its own storage.
  int record_bytes = 0;
};

/// A panel has `width` columns, and a lane of a vector takes `in_lane` bytes of one column's codes.
GroupedPanels grouped_panels(const BlockWeights& weights, int in_lane, int width);

}  // namespace ingot
