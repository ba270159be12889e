// A scatter adds each update straight to its place in memory, so it can't sum them in short runs as
// the other schedules do. A wider type keeps its error as small.
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/eval/semantics.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

bool subtracts_floats(const ScalarFunction& combiner) {
  if (combiner.results[0] < 2) return false;
  const ScalarFunction::Step& last = combiner.steps[combiner.results[0] - 2];
  return last.op == ScalarOp::Sub && is_float(last.dtype()) && last.operands == std::vector{0, 1};
}

/// Updates that differ along an axis which is also one of the result's never meet.
Sym most_updates_in_one_place(const prim::Scatter& scatter, const Shape& updates) {
  Sym count = 1;
  for (int axis = 0; const Sym& variable : index_variables(updates)) {
    if (!contains(scatter.index, variable)) count *= updates[axis];
    ++axis;
  }
  return count;
}

}  // namespace

std::unique_ptr<Graph> widen_scatter_sums(const Graph& graph, int64_t longest_run) {
  return rebuild(graph, [&](Graph& target, const Node& node, Values in) -> std::optional<Values> {
    const auto* scatter = node.as<prim::Scatter>();
    if (!scatter) return std::nullopt;
    const bool subtracts = subtracts_floats(scatter->combiner);
    if (!subtracts && !adds_floats(scatter->combiner)) return std::nullopt;
    const DType own = in[0].dtype();
    const Sym terms = most_updates_in_one_place(*scatter, in[1].shape());
    const DType wide = provably_le(terms, longest_run) ? widen(in[0]).dtype() : DType::F64;
    if (wide == own || provably_le(terms, 1)) return std::nullopt;
    const auto add = trace(
        {wide, wide}, [&](const Exprs& x) { return Exprs{subtracts ? x[0] - x[1] : x[0] + x[1]}; });
    for (const int i : {0, 1}) in[i] = cast(in[i], wide);
    return Values{cast(Value(&target.add(prim::Scatter{scatter->index, add}, in), 0), own)};
  });
}

}  // namespace ingot
