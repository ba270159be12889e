// One round of a merge sort.
#pragma once

#include "graph/composite.hpp"

namespace ingot {

namespace composites {

struct MergeRuns final : Composite {
  /// The keys of a sort follow these, each with a row for each row of positions.
  enum Operand : uint8_t { kPositions, kRunLength, kFirstKey };

  explicit MergeRuns(ScalarFunction before)
      : Composite(fmt::format("merge_runs {}", before.str()), Lowering::Whole),
        before(std::move(before)) {}

  /// As a sort's.
  ScalarFunction before;
};

}  // namespace composites

/// Each row of the int64 `positions` consists of runs that are sorted by the keys at them. This
/// merges the first run with the second, the third with the fourth, and so on, and is stable.
/// `run_length` is a positive int64 of rank 0, and the last run may be shorter.
Value merge_runs(Value positions, Value run_length, const Values& keys,
                 const ScalarFunction& before);

}  // namespace ingot
