// The formulas of attention's stage. `update` gives a score from the product of its query and key.
#pragma once

#include <cstdint>

namespace ingot::schedule {

/// Positions among `Formulas::operands`. Only a stage that has absorbed the product of queries and
/// keys has more than the first, and only one with a range of keys has the last two.
enum AttentionOperand : uint8_t { kValues, kQueries, kKeys, kRangeFirst, kRangeEnd };

}  // namespace ingot::schedule
