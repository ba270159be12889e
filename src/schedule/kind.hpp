// A kind of stage: all that the compiler knows of one sort of anchor, from how it is fused to its
// schedule on each processor. Each kind has a file in this folder, and a row in kinds.cpp.
#pragma once

#include <string>

#include "schedule/evaluator.hpp"
#include "schedule/work.hpp"

namespace ingot::schedule {

class Kind : public plan::AnchorKind {
 public:
  virtual bool matches(const Node& anchor) const = 0;

  virtual Formulas formulas(const Tracer& trace) const = 0;

  /// Two for each multiply-add, and one for any other operation of the model.
  virtual Sym flops(const Stage& stage) const { return terms_of(stage); }

  virtual Work on_cpu(const Job& job) const = 0;
  /// A CPU's schedule is always right there, with one thread for each of its units.
  virtual Work on_gpu(const Job& job) const { return on_cpu(job); }
  virtual Work on_microcontroller(const Job& job) const { return on_cpu(job); }

  /// If not empty, text from which the job's loops follow. A kernel is built only once for each,
  /// which saves time where models repeat a layer whose schedule is slow to build.
  virtual std::string recipe(const Job& /*job*/) const { return {}; }

 protected:
  /// The count of results times that of the terms in each.
  static Sym terms_of(const Stage& stage);
  /// The part of a recipe that all have: the axes, the operands and the epilogue.
  static std::string recipe_of_formulas(const Job& job);
};

const Kind& kind_of(const Node& anchor);
/// A stage without an anchor is a map.
const Kind& kind_of_stage(const Stage& stage);

}  // namespace ingot::schedule
