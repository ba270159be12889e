// Attention copies its operands through their formulas anyway, so their biases lose nothing when
// they can no longer be epilogues. Other matmuls with one source would, and stay apart.
#include <map>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/static_values.hpp"
#include "ops/softmax_product.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

using Projections = std::vector<const Node*>;

bool is_projection(const Node& node) {
  const auto* contract = node.as<prim::Contract>();
  if (!contract || contract->batch_rank != 0 || contract->widens || contract->gives_scores)
    return false;
  const Value weights = node.operands[1];
  return weights.rank() == contract->reduce_rank + 1 && weights.node().is_constant;
}

class ProjectionMerger {
 public:
  std::optional<Values> operator()(Graph& target, const Node& node, const Values& in) {
    if (uses_.try_emplace(node.graph).second) survey(*node.graph);
    if (!group_of_.contains(&node)) return std::nullopt;
    const Projections& group = group_of_[&node];
    Value& merged = merged_[group[0]];
    if (!merged) {
      const Values weights = transformed(group, [&](const Node* member) {
        return constant(target, *StaticValues().tensor(member->operands[1]));
      });
      merged = contract(in[0], concat(weights, -1), 0, node.as<prim::Contract>()->reduce_rank);
    }
    Sym first;
    for (auto member = group.begin(); *member != &node; ++member)
      first += (*member)->operands[1].dim(-1);
    return Values{slice(merged, -1, first, in[1].dim(-1))};
  }

 private:
  void survey(const Graph& graph) {
    uses_[&graph] = count_uses(graph);
    for (const Node& node : graph.nodes()) {
      if (uses_[&graph][node.id] == 0 || !node.as<composites::SoftmaxProduct>()) continue;
      std::map<std::tuple<int, int, int>, Projections> by_source;
      for (const Node* found : projections_into(node)) {
        const Value source = found->operands[0];
        by_source[{source.node().id, source.result(), found->operands[1].rank()}].push_back(found);
      }
      for (const auto& [source, group] : by_source) {
        for (const Node* member : group.size() > 1 ? group : Projections{})
          group_of_[member] = group;
      }
    }
  }

  /// Those that nothing else uses.
  Projections projections_into(const Node& attention) {
    Projections found;
    for (Values pending = attention.operands; !pending.empty();) {
      const Node& node = pending.back().node();
      pending.pop_back();
      const auto* contract = node.as<prim::Contract>();
      if (uses_[node.graph][node.id] != 1 || node.is_constant) continue;
      if (contract ? contract->gives_scores : node.as<prim::Map>() || node.as<prim::View>()) {
        pending = joined(pending, node.operands);
      } else if (is_projection(node)) {
        found.push_back(&node);
      }
    }
    return found;
  }

  std::map<const Graph*, std::vector<int>> uses_;
  std::map<const Node*, Projections> group_of_;
  std::map<const Node*, Value> merged_;
};

}  // namespace

std::unique_ptr<Graph> merge_projections(const Graph& graph) {
  return rebuild(graph, ProjectionMerger());
}

}  // namespace ingot
