// A fast formula, with a slow one to fall back on in the few places where it can't be trusted.
#pragma once

#include "graph/composite.hpp"

namespace ingot {

enum FallbackOperand : uint8_t { kUsual, kFallbackCondition, kReplacement };

/// `usual`, but with the slices of `replacement` for which `condition` holds. The condition has the
/// shape of their leading axes. Compiled code computes only those slices of the replacement.
Value with_fallback(Value usual, Value condition, Value replacement);

/// Only some slices of such a node are computed, and those have to stay its leading axes.
bool is_replacement(const Node& node);

namespace composites {

struct Fallback final : Composite {
  Fallback() : Composite("fallback", Lowering::Whole) {}
};

}  // namespace composites

}  // namespace ingot
