// The formulas of attention's stage. `update` gives a score from the product of its query and key.
#pragma once

#include <cstdint>

#include "loops/formula.hpp"
#include "ops/attention/softmax_product.hpp"
#include "plan/stage.hpp"

namespace ingot::schedule {

/// Positions among `Formulas::operands`. Only a stage that has absorbed the product of queries and
/// keys has more than the first, and only one with a range of keys has the last two.
enum AttentionOperand : uint8_t { kValues, kQueries, kKeys, kRangeFirst, kRangeEnd };

/// Whether an element is huge or not finite. The masks hide a key only beside moderate queries and
/// keys, and a weight of 0 times an infinity is NaN. So a schedule skips nothing if there is such
/// an element among its queries, among all keys, or among the values that it would skip.
loops::Register is_outlier(loops::Register x);

/// Whether an operand's columns, rather than its rows, are consecutive in memory. A mask or a
/// factor for each row doesn't count.
bool is_transposed(const loops::Formula& operand, const plan::Axis& rows,
                   const plan::Axis& columns);

/// What turns a query's weighted sums into its results, given the total of its weights.
loops::Register reciprocal_of_total(loops::Register total, ZeroWeights zeros, const Sym& keys);

}  // namespace ingot::schedule
