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
  /// From the accumulators to their next values. Kinds that read `operands` instead may leave it
  /// empty.
  loops::Formula update;
  /// From two sets of accumulators to one.
  loops::Formula merge;
  std::vector<loops::Formula> operands;
  /// A sort's comparison.
  loops::Formula before;
  /// Tells apart the places that a scatter's updates go to.
  loops::Formula target;
  /// Takes the accumulators, and stores the stage's results.
  loops::Formula finish;
};

}  // namespace ingot::schedule
