// Each place of a merged row is a unit of its own.
#include "ops/merge_runs.hpp"

#include "base/vectors.hpp"
#include "schedule/kind.hpp"
#include "schedule/merge_path.hpp"

namespace ingot::schedule {
namespace {

using composites::MergeRuns;
using loops::Builder;
using loops::Register;
using loops::Registers;

Index operand_variables(const Node& anchor, int operand) {
  return index_variables(anchor.operands[operand].shape(), "p");
}

/// The position that comes to one place of a row.
Register merged_at(const Job& job, Builder& b, const Index& row, Register place) {
  const Formulas& f = job.formulas;
  const Node& anchor = *job.stage.anchor;
  const auto load = [&](int operand, Register column) {
    const Index at = joined(row, Index{b.adopt("at", column, anchor.operands[operand].dim(-1))});
    return instantiate(b, f.operands[operand], bind_all(operand_variables(anchor, operand), at))[0];
  };
  const auto goes_before = [&](Register x, Register y) {
    Registers keys;
    for (const Register candidate : {x, y}) {
      const Register position = load(MergeRuns::kPositions, candidate);
      for (int key = MergeRuns::kFirstKey; key < f.operands.size(); ++key)
        keys.push_back(load(key, position));
    }
    return instantiate(b, f.before, {}, {}, keys)[0];
  };

  const Register length = b.evaluate(job.stage.axes.back().extent);
  const Register run = instantiate(b, f.operands[MergeRuns::kRunLength], {})[0];
  return load(MergeRuns::kPositions,
              source_in_merge(place, place - place % (2 * run), run, length, goes_before));
}

class MergeRunsKind final : public Kind {
 public:
  bool matches(const Node& anchor) const override { return anchor.as<MergeRuns>(); }
  Traversal traversal() const override { return Traversal::Tiled; }
  bool takes_regions() const override { return false; }
  int reduced_rank(const Node&) const override { return 0; }

  Access access(const Stage&, int operand) const override {
    return operand == MergeRuns::kRunLength ? Access::Computed : Access::Addressed;
  }

  Index operand_index(const Stage& stage, int operand) const override {
    return operand_variables(*stage.anchor, operand);
  }

  Formulas formulas(const Tracer& trace) const override {
    const ScalarFunction& before = trace.stage.anchor->as<MergeRuns>()->before;
    return trace.finished({.operands = trace.operands(),
                           .before = trace([&](Evaluator& e) { return e.call(before); })});
  }

  Work on_cpu(const Job& job) const override {
    const std::vector<Axis>& axes = job.stage.axes;
    const auto emit = [&](Builder& b, const Point& enclosing, const Sym& unit) {
      const Index at = split_position(b, unit, extents_of(axes));
      instantiate(b, job.formulas.finish, enclosing.with(axes, at).bindings(), {},
                  {merged_at(job, b, part(at, 0, at.size() - 1), b.evaluate(at.back()))});
    };
    return {"merge", product(extents_of(axes)), 1, emit};
  }
};

}  // namespace

const Kind& merge_runs_kind() {
  static const MergeRunsKind kind;
  return kind;
}

}  // namespace ingot::schedule
