// A fast formula, with a slow one to fall back on in the few places where it can't be trusted.
#pragma once

#include "graph/composite.hpp"

namespace ingot {

enum FallbackOperand : uint8_t { kUsual, kFallbackCondition, kReplacement };

/// `usual`, but with the slices of `replacement` for which `condition` holds. The condition has the
/// shape of their leading axes. Compiled code computes only those slices of the replacement.
Value with_fallback(Value usual, Value condition, Value replacement);

namespace composites {

struct Fallback final : Composite {
  Fallback() : Composite("fallback", Lowering::Whole) {}
};

}  // namespace composites

}  // namespace ingot
