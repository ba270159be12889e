// What reductions, scans and contractions have in common.
#pragma once

#include "schedule/evaluator.hpp"

namespace ingot::schedule {

/// The formulas of an anchor that combines one element of each operand at a time.
Formulas formulas_of_fold(const Tracer& trace);

/// Where a contraction's stage reads one of its operands.
Index contraction_operand_index(const Stage& stage, int operand);

}  // namespace ingot::schedule
