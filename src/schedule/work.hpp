// What a schedule takes and gives. It turns a stage's formulas into loops.
#pragma once

#include <functional>
#include <string>

#include "plan/layout.hpp"
#include "schedule/formulas.hpp"
#include "schedule/nest.hpp"
#include "target/core.hpp"

namespace ingot::schedule {

/// A stage to be scheduled. Its extents are those of the region that an enclosing loop leaves to
/// it.
struct Job {
  const Stage& stage;
  const Core& core;
  Formulas formulas;
  plan::LoopOrder order;
  /// Gives the kernel a buffer of so many elements in each worker's own memory.
  std::function<loops::BufferId(DType, const Sym& count)> scratch;
  /// On a GPU, how many work on one row together, if any do.
  int row_threads = 1;
  /// The kernel that is being built. So far it has only the formulas' buffers.
  const loops::Function& kernel;

  /// Lanes in a vector of what the stage accumulates or writes.
  int lanes() const {
    return core.lanes(formulas.identity.empty() ? stage.writes[0].value.dtype()
                                                : formulas.identity[0].dtype());
  }
};

/// A stage as independent units, each a region of its result. How they are spread over threads
/// changes no bit of it. A Work refers to its Job.
struct Work {
  std::string schedule;
  Sym units;
  /// Roughly, instructions for one unit.
  Sym unit_cost;
  std::function<void(loops::Builder&, const Point& outer, const Sym& unit)> emit;
  /// On a GPU, so many share each unit.
  int threads = 1;
  /// As in loops::Function.
  int resident_blocks = 1;
};

}  // namespace ingot::schedule
