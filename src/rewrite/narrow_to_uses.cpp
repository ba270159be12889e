// Demands flow from the outputs to the inputs. A node of which one position along an axis is
// demanded is then computed only there, and broadcast back to its old shape.
#include <map>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/slicing.hpp"

namespace ingot {
namespace {

/// For each axis, the only position that is used, if there is one.
using Demand = std::vector<std::optional<Sym>>;

Demand demand_through(const Node& node, int operand, const Demand& own) {
  Demand demand(node.operands[operand].rank());
  const Axes axes = result_axes(node, operand);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] >= 0) demand[axis] = own[axes[axis]];
  }
  return demand;
}

class Narrower {
 public:
  std::optional<Values> operator()(Graph& target, const Node& node, const Values& in) {
    if (!demands_.contains(node.graph)) survey(*node.graph);
    const Demand& demand = *demands_[node.graph][node.id];
    if (in.empty() || result_axes(node, 0).empty() || demand == Demand(demand.size()))
      return std::nullopt;

    Values narrow = in;
    for (size_t i = 0; i < in.size(); ++i) {
      for (int axis = 0; const std::optional<Sym>& position : demand_through(node, i, demand)) {
        if (position) narrow[i] = slice(narrow[i], axis, *position, 1);
        ++axis;
      }
    }
    return transformed(on_slices(target, node, narrow), [&](Value x) {
      return view(x, node.types[0].shape, [&](Index i) {
        for (size_t axis = 0; axis < i.size(); ++axis) i[axis] = demand[axis] ? 0 : i[axis];
        return i;
      });
    });
  }

 private:
  void survey(const Graph& graph) {
    std::vector<std::optional<Demand>>& demands = demands_[&graph];
    demands.resize(graph.nodes().size());
    const auto add = [&](Value x, const Demand& demand) {
      std::optional<Demand>& known = demands[x.node().id];
      if (!known) known = demand;
      // The results of a control node may differ in rank, but it is never narrowed.
      for (size_t axis = 0; axis < std::min(demand.size(), known->size()); ++axis) {
        if ((*known)[axis] != demand[axis]) (*known)[axis].reset();
      }
    };
    for (const NamedValue& output : graph.outputs()) add(output.value, Demand(output.value.rank()));
    const std::vector<int> uses = count_uses(graph);
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      if (uses[node->id] == 0) continue;
      if (!demands[node->id]) demands[node->id].emplace();
      Demand& own = *demands[node->id];
      if (const auto* concat = node->as<prim::Concat>()) own[concat->axis].reset();
      const auto* view = node->as<prim::View>();
      for (size_t i = 0; i < node->operands.size(); ++i) {
        add(node->operands[i], view && !view->fill && !view->stored
                                   ? demand_behind(*node, *view, own)
                                   : demand_through(*node, i, own));
      }
    }
  }

  static Demand demand_behind(const Node& node, const prim::View& view, const Demand& own) {
    const Index variables = index_variables(view.shape);
    Bindings fixed;
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (own[axis]) fixed.emplace_back(variables[axis], *own[axis]);
    }
    return transformed(sequence(0, view.index.size()), [&](int axis) -> std::optional<Sym> {
      const Sym position = substitute(view.index[axis], fixed);
      const Sym& size = node.operands[0].dim(axis);
      return size != 1 && is_fixed_inside(position, size, *node.graph) ? std::optional(position)
                                                                       : std::nullopt;
    });
  }

  /// An empty view may have any index, and a position must be known wherever the size is.
  static bool is_fixed_inside(const Sym& position, const Sym& size, const Graph& graph) {
    const auto holds = [&](const Sym& non_negative) {
      return provably_le(0, non_negative) ||
             std::ranges::any_of(graph.requirements(), [&](const Requirement& known) {
               return (non_negative - known.non_negative).constant().value_or(-1) >= 0;
             });
    };
    return (position.is_constant() || (size - position).is_constant()) && holds(position) &&
           holds(size - 1 - position);
  }

  std::map<const Graph*, std::vector<std::optional<Demand>>> demands_;
};

}  // namespace

std::unique_ptr<Graph> narrow_to_uses(const Graph& graph) { return rebuild(graph, Narrower()); }

}  // namespace ingot
