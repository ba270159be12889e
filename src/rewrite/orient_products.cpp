// A matmul's vectors run along its columns. Where its result is only used transposed, as a weight's
// gradient is, the operands change places, so that the epilogue reads and writes in order.
#include <map>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/swap.hpp"

namespace ingot {
namespace {

int64_t typical_size(Value x) { return estimate(product(x.shape())); }

bool gains_from_swap(const prim::View& use, Value result) {
  const auto* contract = result.node().as<prim::Contract>();
  if (!contract || contract->widens) return false;
  const Value lhs = result.node().operands[0];
  const Value rhs = result.node().operands[1];
  // Weights go on the right in any case. Another operand there is copied in each call.
  if (lhs.node().is_fixed || rhs.node().is_fixed ||
      typical_size(lhs) > std::max(typical_size(rhs), typical_size(result)))
    return false;

  Index variables = index_variables(use.shape);
  std::erase(variables, 0);
  const auto moves = [&](const Sym& x) { return depends_on(x, variables.back()); };
  const int rows_end = lhs.rank() - contract->reduce_rank;
  return !variables.empty() && product(part(result.shape(), rows_end)) != 1 &&
         std::ranges::any_of(part(use.index, contract->batch_rank, rows_end), moves) &&
         std::ranges::none_of(part(use.index, rows_end), moves);
}

}  // namespace

std::unique_ptr<Graph> orient_products(const Graph& graph) {
  std::map<const Graph*, std::vector<int>> uses;
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* use = node.as<prim::View>();
    if (!use || use->stored || !gains_from_swap(*use, in[0])) return std::nullopt;
    if (!uses.contains(node.graph)) uses[node.graph] = count_uses(*node.graph);
    if (uses[node.graph][node.operands[0].node().id] != 1) return std::nullopt;

    const Node& old = in[0].node();
    old.graph->set_origin(old.origin);
    const Value swapped =
        with_operands_swapped(old.operands[0], old.operands[1], *old.as<prim::Contract>(),
                              [](Value lhs, Value rhs, const prim::Contract& same) {
                                return Value(&lhs.graph().add(same, {lhs, rhs}), 0);
                              });
    old.graph->set_origin(node.origin);
    return Values{view(swapped, use->shape, [&](const Index&) { return use->index; }, use->fill)};
  });
}

}  // namespace ingot
