#pragma once

#include <optional>

#include "plan/stage.hpp"

namespace ingot::plan {

/// A stage reads a tensor's `axis` from `step` * i + `low` to `step` * i + `high`, and that axis is
/// the `producer`'s of the stage before.
struct Reach {
  int axis;
  int64_t step;
  int64_t low;
  int64_t high;
  int producer;
};

/// What one position along `variable` needs of the producer's result, if that is a short run.
std::optional<Reach> reach_of(const Stage& consumer, const Sym& variable, const Stage& producer);

}  // namespace ingot::plan
