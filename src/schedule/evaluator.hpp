// Traces a stage's formulas, by following its values back through its nodes to memory.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "schedule/formulas.hpp"

namespace ingot::schedule {

/// What a formula needs from the kernel that it will be part of.
struct KernelScope {
  std::function<loops::BufferId(StorageId)> buffer;
  /// Returns the number of a new fault.
  std::function<int(std::string message)> fault;
  /// There, a check that fails may not end the kernel.
  bool is_for_gpu = false;
};

/// Writes the scalar code of one formula.
class Evaluator {
 public:
  Evaluator(loops::Builder& b, const Stage& stage, const Stages& stages, const KernelScope& scope);

  /// The formula's next parameters, with the types of these.
  loops::Registers parameters(const std::vector<Scalar>& like);

  loops::Register anchor_operand(int operand);
  /// The first of those, with a parameter for the result of any contraction that is absorbed.
  loops::Register operand_after_absorbed();
  loops::Register absorbed_operand(int operand);

  /// Folds `elements` into `accumulators`, as the anchor does.
  loops::Registers combine(const loops::Registers& accumulators, const loops::Registers& elements);
  /// Takes the function's operands as parameters.
  loops::Registers call(const ScalarFunction& function);
  void scatter(const prim::Scatter& scatter);
  /// The offset of the element that it updates.
  loops::Register target_of(const prim::Scatter& scatter);

  /// Computes the epilogue from the anchor's results, and stores it.
  void finish(const loops::Registers& accumulators);

 private:
  struct Known {
    Index index;
    loops::RegisterId guard;
    loops::Register value;
  };

  /// Where `guard` is false, the index may be out of range: nothing is read or checked there.
  loops::Register element(Value value, const Index& index, loops::Register guard);
  loops::Address address_of(Value value, const Index& index, loops::Register guard) const;
  loops::Register compute(Value value, const Index& index, loops::Register guard);
  loops::Register compute_fallback(const Values& operands, const Index& index,
                                   loops::Register guard);
  loops::Register compute_view(Value value, const Index& index, loops::Register guard);
  /// The element of `data` that a gather or a scatter selects at one index. The node's operands
  /// from `operand` on hold the positions.
  loops::Address locate(Value data, const std::vector<std::optional<Sym>>& selection,
                        const Node& node, size_t operand, const Index& index,
                        loops::Register guard);
  void check(loops::Register holds, loops::Register guard, const Node& node,
             const std::string& message);
  loops::Registers call(const ScalarFunction& function, loops::Registers slots, const Node& node,
                        loops::Register guard);

  loops::Builder& b_;
  const Stage& stage_;
  const Stages& stages_;
  const KernelScope& scope_;
  loops::Register always_;
  int parameter_count_ = 0;
  loops::Registers accumulators_;
  std::optional<loops::Register> absorbed_result_;
  std::optional<int> piece_;
  std::unordered_map<Value, std::vector<Known>> known_;
};

/// Makes the formulas of one stage.
struct Tracer {
  const Stage& stage;
  const Stages& stages;
  const KernelScope& scope;

  loops::Formula operator()(const std::function<loops::Registers(Evaluator&)>& body) const;

  /// One for each of the anchor's operands.
  std::vector<loops::Formula> operands() const;
  /// The same, but 16-bit floats are widened beside a first operand of float32.
  std::vector<loops::Formula> operands_of_product() const;

  /// Adds `finish`. An anchor without an identity gets one accumulator that starts from 0.
  Formulas finished(Formulas formulas) const;
};

}  // namespace ingot::schedule
