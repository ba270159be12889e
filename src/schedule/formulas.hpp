// What a stage computes at one point, as scalar code for a schedule to wrap in loops.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "loops/formula.hpp"
#include "plan/stage.hpp"

namespace ingot::schedule {

using plan::Axis;
using plan::Stage;
using plan::Stages;
using plan::Storage;
using plan::StorageId;

struct Formulas {
  /// Where the accumulators start. A sort's one accumulator is a position.
  std::vector<Scalar> identity;
  /// Whether `update` adds a float to the one accumulator.
  bool is_float_sum = false;
  /// From the accumulators to their next values. A matmul and a sort have `operands` instead. For
  /// attention it gives a score, and the operands are the values, the queries and the keys.
  loops::Formula update;
  /// From two sets of accumulators to one.
  loops::Formula merge;
  std::vector<loops::Formula> operands;
  /// A sort's comparison.
  loops::Formula before;
  /// Takes the accumulators, and stores the stage's results.
  loops::Formula finish;
};

/// What a formula needs from the kernel that it will be part of.
struct KernelScope {
  std::function<loops::BufferId(StorageId)> buffer;
  /// Returns the number of a new fault.
  std::function<int(std::string message)> fault;
  /// A check that fails may not end the kernel.
  bool goes_on_after_faults = false;
};

Formulas formulas_of(const Stage& stage, const Stages& stages, const KernelScope& scope);

}  // namespace ingot::schedule
