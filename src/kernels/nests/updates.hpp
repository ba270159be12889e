#pragma once

#include "kernels/definition.hpp"

namespace ingot::kernels {

/// An assignment or a store that combines what its target holds with some terms, so that any order
/// of such statements gives the same but for rounding.
struct Update {
  struct Term {
    const Expression* value;
    bool is_subtracted = false;
  };

  /// Add, Min or Max.
  ScalarOp op;
  std::vector<Term> terms;
  /// Python's `max(x, NaN)` is x.
  bool skips_nan = false;

  static std::optional<Update> of(const Statement& statement);
};

}  // namespace ingot::kernels
