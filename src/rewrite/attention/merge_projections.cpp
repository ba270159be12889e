// Steps that follow all the projections alike, such as a bias, stay the one matmul's epilogue.
// Attention computes the rest as it copies its operands. Other matmuls with one source would lose
// their epilogues, and stay apart.
#include <map>
#include <unordered_map>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/compact.hpp"
#include "ops/attention/softmax_product.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/widening.hpp"

namespace ingot {
namespace {

using Projections = std::vector<const Node*>;

bool is_projection(const Node& node) {
  const auto* contract = node.as<prim::Contract>();
  if (!contract || contract->batch_rank != 0 || contract->widens || contract->is_absorbed())
    return false;
  const Value weights = node.operands[1];
  return weights.rank() == contract->reduce_rank + 1 && weights.node().is_fixed;
}

/// The weights side by side. Those of 16 bits are widened only afterwards, since a kernel may take
/// them as they are.
Value side_by_side(const Values& weights) {
  for (const DType half : {DType::BF16, DType::F16}) {
    const Values narrow = transformed(weights, [&](Value x) { return before_widening(x, half); });
    if (std::ranges::all_of(narrow, [&](Value x) { return x.dtype() == half; }))
      return cast(concat(narrow, -1), weights[0].dtype());
  }
  // Folding would leave some computed weights, such as dequantised ones, to be joined in each call.
  const auto is_stored = [](Value x) { return behind_views(x).node().operands.empty(); };
  return concat(transformed(weights, [&](Value x) { return is_stored(x) ? x : folded(x); }), -1);
}

/// Whether the maps do the same to the results of `before`, apart from numbers for each column.
bool are_alike(const Projections& maps, const Projections& before) {
  const auto position_in = [&](size_t i) {
    return std::ranges::find(maps[i]->operands, Value(before[i], 0)) - maps[i]->operands.begin();
  };
  const auto is_by_column = [](Value x) {
    const bool widens = x.node().as<prim::Map>() && is_half(x.node().operands[0].dtype()) &&
                        x.dtype() == DType::F32 &&
                        x.node().as<prim::Map>()->function.steps.size() == 1 &&
                        x.node().operands.size() == 1;
    const Shape shape = compact_shape(widens ? x.node().operands[0] : x);
    return x.node().is_fixed && product(shape) == shape.back();
  };
  return std::ranges::all_of(sequence(0, maps.size()), [&](int i) {
    return maps[i]->as<prim::Map>() && maps[i]->primitive == maps[0]->primitive &&
           position_in(i) == position_in(0) &&
           std::ranges::count_if(maps[i]->operands, is_by_column) + 1 == maps[i]->operands.size();
  });
}

class ProjectionMerger {
 public:
  std::optional<Values> operator()(Graph& target, const Node& node, const Values& in) {
    if (uses_.try_emplace(node.graph).second) survey(*node.graph);
    if (!group_of_.contains(&node)) return std::nullopt;
    const Projections& group = group_of_[&node];
    Value& merged = merged_[group[0]];
    if (!merged)
      merged =
          node.as<prim::Map>() ? merge_maps(target, group) : merge_products(target, group, in[0]);
    Sym first;
    for (auto member = group.begin(); *member != &node; ++member)
      first += (*member)->types[0].shape.back();
    return Values{slice(merged, -1, first, node.types[0].shape.back())};
  }

 private:
  static Value merge_products(Graph& target, const Projections& group, Value source) {
    const Values weights = transformed(
        group, [&](const Node* member) { return copy_ahead(member->operands[1], target); });
    return contract(source, side_by_side(weights), 0, group[0]->as<prim::Contract>()->reduce_rank);
  }

  Value merge_maps(Graph& target, const Projections& group) {
    const Values operands = transformed(sequence(0, group[0]->operands.size()), [&](int position) {
      const Node& first = group[0]->operands[position].node();
      if (!first.is_fixed) return merged_.at(&first);
      const Values columns = transformed(group, [&](const Node* member) {
        const Value all = member->operands[position];
        const Value own = compact(copy_ahead(all, target));
        return broadcast_to(reshape(own, {own.dim(-1)}), {all.dim(-1)});
      });
      return concat(columns, 0);
    });
    return {&target.add(group[0]->primitive, broadcast_together(operands)), 0};
  }

  /// Each of the nodes has one use.
  static Projections users_of(const Projections& group, const std::vector<int>& uses) {
    return transformed(group, [&](const Node* member) {
      return &*std::ranges::find_if(member->graph->nodes(), [&](const Node& x) {
        return uses[x.id] > 0 && contains(x.operands, Value(member, 0));
      });
    });
  }

  void survey(const Graph& graph) {
    uses_[&graph] = count_uses(graph);
    for (const Node& node : graph.nodes()) {
      if (uses_[&graph][node.id] == 0 || !node.as<composites::SoftmaxProduct>()) continue;
      std::map<std::tuple<int, int, int, DType>, Projections> by_source;
      for (const Node* found : projections_into(node)) {
        const Value source = found->operands[0];
        const Value weights = found->operands[1];
        by_source[{source.node().id, source.result(), weights.rank(), weights.dtype()}].push_back(
            found);
      }
      for (auto& [source, group] : by_source) {
        while (group.size() > 1) {
          for (const Node* member : group) group_of_[member] = group;
          const Projections users = users_of(group, uses_[&graph]);
          group = are_alike(users, group) ? users : Projections{};
        }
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
      if (uses_[node.graph][node.id] != 1 || node.is_fixed) continue;
      if (contract ? contract->is_absorbed() : node.as<prim::Map>() || node.as<prim::View>()) {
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
