#include "rewrite/precision/layers.hpp"

#include <map>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/composites.hpp"
#include "rewrite/weights/known_weights.hpp"

namespace ingot {
namespace {

/// With fewer, rounding the input takes as long as the product.
constexpr int64_t kFewestWeightsInLayer = 1 << 11;
/// With more, a sum in int32 would leave too few bits for each term.
constexpr int64_t kMostTermsInLayer = 1 << 15;

bool can_be_narrow(const Node& node) {
  const auto* contract = node.as<prim::Contract>();
  const auto* convolution = node.as<composites::Convolution>();
  if ((!contract && !convolution) || node.is_fixed || !are_plain_weights(node.operands[1]))
    return false;
  const Value weights = node.operands[1];
  const Sym size = product(weights.shape());
  const bool is_dense =
      contract ? contract->batch_rank == 0 && contract->reduce_rank == 1 && weights.rank() == 2
               : convolution->groups == 1 && node.operands[0].dim(1) == weights.dim(1);
  return is_dense && provably_le(kFewestWeightsInLayer, size) &&
         provably_le(size / weights.dim(contract ? 1 : 0), kMostTermsInLayer);
}

}  // namespace

Value Layer::channels_last(Value x) const {
  return products[0]->as<composites::Convolution>() ? move_axis(x, 1, -1) : x;
}

std::vector<Layer> find_layers(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<Layer> layers;
  std::map<std::tuple<int, int, std::string>, size_t> by_input;
  for (const Node& node : graph.nodes()) {
    if (uses[node.id] == 0 || !can_be_narrow(node)) continue;
    const Value input = node.operands[0];
    const auto* convolution = node.as<composites::Convolution>();
    const auto [place, is_new] = by_input.try_emplace(
        {input.node().id, input.result(), convolution ? convolution->text : ""}, layers.size());
    if (is_new) layers.emplace_back();
    layers[place->second].products.push_back(&node);
  }
  return layers;
}

Values in_float32(const Layer& layer, Value input) {
  Graph& graph = input.graph();
  return transformed(layer.products, [&](const Node* node) {
    graph.set_origin(node->origin);
    return Value(&graph.add(node->primitive, {input, copy_ahead(node->operands[1], graph)}), 0);
  });
}

std::unique_ptr<Graph> replace_layers(const Graph& graph, const std::vector<Layer>& layers,
                                      const std::function<Values(int, Value)>& compute,
                                      const DeclareInputs& declare) {
  std::unordered_map<const Node*, int> starting_at;
  for (int i = 0; i < layers.size(); ++i) starting_at[layers[i].products[0]] = i;
  std::unordered_map<const Node*, Value> results;
  const Rule rule = [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    if (const auto layer = starting_at.find(&node); layer != starting_at.end()) {
      for (size_t i = 0; const Value& y : compute(layer->second, in[0]))
        results[layers[layer->second].products[i++]] = y;
    }
    return results.contains(&node) ? std::optional(Values{results[&node]}) : std::nullopt;
  };
  return rebuild(graph, rule, declare);
}

}  // namespace ingot
