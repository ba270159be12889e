#include "rewrite/weights/weight_inputs.hpp"

#include <unordered_map>

#include "base/vectors.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

bool is_plain_view(const Node& node) {
  return node.as<prim::View>() && !node.as<prim::View>()->stored;
}

/// An output is in order anyway, so it needs no copy that only asks for that.
Value without_plain_copy(Value x) {
  const auto* view = x.node().as<prim::View>();
  const bool is_copy = view && view->shape == x.node().operands[0].shape() &&
                       view->index == index_variables(view->shape);
  return is_copy ? x.node().operands[0] : x;
}

/// A broadcast can make far more of a weight, which is better done in each call than kept.
bool stays_small(const Node& node) {
  constexpr int64_t kAnySize = 1 << 14;
  // Padding to whole panels.
  constexpr int64_t kGrowth = 16;
  Sym budget = kAnySize;
  for (const Value& x : node.operands) budget += kGrowth * product(behind_views(x).shape());
  return is_plain_view(node) || node.operands.empty() ||
         provably_le(product(node.types[0].shape), budget);
}

Values declare_others(const Graph& graph, Graph& target, size_t end) {
  return transformed(part(graph.inputs(), 0, end), [&](const NamedValue& x) {
    return target.add_input(x.name, x.value.type(), x.value.node().is_fixed);
  });
}

}  // namespace

std::unique_ptr<Graph> with_weights_as_inputs(const Graph& graph, int64_t fewest_elements,
                                              WeightValues& values) {
  std::map<const Node*, Values> lifted;
  const auto declare = [&](Graph& target) {
    const size_t state = graph.inputs().size() - graph.state_count();
    Values inputs = declare_others(graph, target, state);
    for (const Node& node : graph.nodes()) {
      const auto* source = node.as<prim::Constant>();
      if (!source || !is_float(source->tensor.dtype()) || source->tensor.size() < fewest_elements)
        continue;
      const std::string name = fmt::format("\nconstant {}", values.size());
      values[name] = source->tensor;
      lifted[&node] = {target.add_input(name, node.types[0], true)};
    }
    for (const NamedValue& x : part(graph.inputs(), state))
      inputs.push_back(target.add_input(x.name, x.value.type()));
    return inputs;
  };
  return rebuild(
      graph,
      [&](Graph&, const Node& node, const Values&) {
        return lifted.contains(&node) ? std::optional(lifted[&node]) : std::nullopt;
      },
      declare);
}

std::unique_ptr<Graph> graph_of_fixed(const Values& values) {
  auto graph = std::make_unique<Graph>();
  std::unordered_map<Value, Value> copies;
  for (const Value& value : values) {
    visit_ancestors(
        value, [&](Value x) { return !copies.contains(x); },
        [&](Value x) {
          const Node& node = x.node();
          const auto* input = node.as<prim::Input>();
          graph->set_origin(node.origin);
          copies[x] = input ? graph->add_input(x.graph().inputs()[input->position].name, x.type())
                            : Value(&graph->add(node.primitive,
                                                transformed(node.operands,
                                                            [&](Value y) { return copies.at(y); })),
                                    x.result());
        });
    graph->add_output(fmt::format("{}{}", kPackedPrefix, graph->outputs().size()),
                      without_plain_copy(copies[value]));
  }
  return graph;
}

Values values_to_bind(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<bool> is_early;
  std::vector<bool> is_taken(graph.nodes().size());
  Values bound;
  const auto take = [&](Value x) {
    if (!is_early[x.node().id]) return;
    while (is_plain_view(x.node())) x = x.node().operands[0];
    if (x.node().is_constant || x.node().as<prim::Input>() || is_taken[x.node().id]) return;
    is_taken[x.node().id] = true;
    bound = joined(std::move(bound), x.node().results());
  };
  for (const Node& node : graph.nodes()) {
    is_early.push_back(
        node.is_fixed && stays_small(node) &&
        std::ranges::all_of(node.operands, [&](Value x) { return is_early[x.node().id]; }));
    if (uses[node.id] > 0 && !is_early.back()) std::ranges::for_each(node.operands, take);
  }
  for (const NamedValue& output : graph.outputs()) take(output.value);
  return bound;
}

std::unique_ptr<Graph> with_weights_bound(
    const Graph& graph, const Values& bound,
    const std::function<Value(Graph&, const std::string& name, Value old)>& supply) {
  // At first all weights stay, since only the new graph tells which are still used.
  std::map<const Node*, Values> packed;
  const auto with_packed = rebuild(
      graph,
      [&](Graph&, const Node& node, const Values&) {
        return packed.contains(&node) ? std::optional(packed[&node]) : std::nullopt;
      },
      [&](Graph& target) {
        const Values inputs = declare_others(graph, target, graph.inputs().size());
        for (int i = 0; const Value& x : bound)
          packed[&x.node()].push_back(
              target.add_input(fmt::format("{}{}", kPackedPrefix, i++), x.type(), true));
        return inputs;
      });

  const auto live =
      rebuild(*with_packed, [](Graph&, const Node&, const Values&) { return std::nullopt; });
  const std::vector<int> uses = count_uses(*live);
  return rebuild(
      *live, [](Graph&, const Node&, const Values&) { return std::nullopt; },
      [&](Graph& target) {
        return transformed(sequence(0, live->inputs().size()), [&](size_t i) {
          const auto& [name, x] = live->inputs()[i];
          if (!x.node().is_fixed) return target.add_input(name, x.type());
          if (i >= graph.inputs().size())
            return supply(target, name, bound[i - graph.inputs().size()]);
          return uses[x.node().id] > 0
                     ? supply(target, std::string(kWeightPrefix) + name, graph.inputs()[i].value)
                     : Value();
        });
      });
}

}  // namespace ingot
