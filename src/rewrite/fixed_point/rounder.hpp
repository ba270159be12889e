// Quantises floats that come from bytes without computing those floats.
#pragma once

#include "rewrite/fixed_point/arithmetic.hpp"

namespace ingot::fixed_point {

/// It takes linear forms, functions of one byte, and what only picks among the elements of those,
/// as a concatenation and a maximum do. It adds nodes to the graphs of its arguments.
class Rounder {
 public:
  explicit Rounder(Accuracy accuracy) : accuracy_(accuracy) {}

  const std::optional<Linear>& linear_form(Value x) { return forms_.of(x); }
  bool has_table(Value x) { return tables_.of(x).has_value(); }
  bool comes_from_bytes(Value x);
  /// `grid.quantize(x)`, with floats only where they can't be avoided.
  Value quantize(Value x, const ByteGrid& grid);
  /// `x` with floats only in its last step, if it is a linear form or a function of one byte.
  std::optional<Value> evaluate(Value x);

 private:
  bool picks_from_bytes(const Node& node);

  Accuracy accuracy_;
  Tables tables_;
  LinearForms forms_{tables_};
  std::unordered_map<Value, bool> from_bytes_;
};

}  // namespace ingot::fixed_point
