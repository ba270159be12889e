// The formulas of attention's stage. `update` gives a score from the product of its query and key.
#pragma once

#include <cstdint>

namespace ingot::schedule {

/// Positions among `Formulas::operands`. Only a stage that has absorbed the product of queries and
/// keys has the last two.
enum AttentionOperand : uint8_t { kValues, kQueries, kKeys };

}  // namespace ingot::schedule
