// Reading the weights of a grouped product, which stay in their few bits until they are in
// registers.
#pragma once

#include <functional>

#include "loops/builder.hpp"
#include "ops/quantized/grouped_product.hpp"
#include "target/core.hpp"

namespace ingot::schedule {

/// The codes that lie `which` strides after some of a group's first, where a stride is the bytes of
/// the narrowest plane. `bytes_at` loads the bytes that lie so far after theirs, each in an element
/// of its own, or four in a uint32.
loops::Register codes_in(const BlockFormat& format, int which,
                         const std::function<loops::Register(int64_t offset)>& bytes_at);

/// Of the elements of an operand, even if it gives their bytes.
DType type_of_part(const Node& product, GroupedOperand which);

/// The scales or the offsets of a group, in float32. `load` reads an operand for that group.
loops::Register group_parameter(const Node& product, GroupedOperand which, const Sym& group,
                                const std::function<loops::Register(GroupedOperand)>& load,
                                const Core& core);

}  // namespace ingot::schedule
