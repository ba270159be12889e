// A buffer that is only partly in use, as a KV cache is, need not be copied into its own memory.
#pragma once

#include "graph/composite.hpp"

namespace ingot {

namespace composites {

struct OptionalCopy final : Composite {
  enum Operand : uint8_t { kOriginal, kCopy };

  OptionalCopy() : Composite("optional_copy", Lowering::Whole) {}
};

}  // namespace composites

/// `copy`, which differs from `original` only in elements that are unspecified, and may be larger.
/// If a caller gives the result the original's own memory, those elements stay as they are instead.
inline Value optional_copy(Value original, Value copy) {
  return composite(composites::OptionalCopy(), {original, copy},
                   [](const Values& in) { return Values{in[composites::OptionalCopy::kCopy]}; })[0];
}

/// What `x` is an optional copy of; otherwise `x` itself.
inline Value original_of(Value x) {
  return x.node().as<composites::OptionalCopy>()
             ? x.node().operands[composites::OptionalCopy::kOriginal]
             : x;
}

}  // namespace ingot
