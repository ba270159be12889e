#include "rewrite/fixed_point/survey.hpp"

#include <ranges>

#include "ops/composites.hpp"

namespace ingot::fixed_point {
namespace {

/// A part whose range is so many times less than another's would keep only 5 bits.
constexpr float kMostRatioOfRanges = 8;

/// What a gather's or a scatter's positions are computed from, element by element. A grid of bytes
/// doesn't hold whole numbers, so these would be off by one.
std::unordered_set<Value> find_coordinates(const Graph& graph) {
  std::unordered_set<Value> found;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const size_t first = node.as<prim::Gather>() ? 1 : node.as<prim::Scatter>() ? 2 : 0;
    const bool passes_on = node.as<prim::Map>() || node.as<prim::View>() || node.as<prim::Concat>();
    if (first > 0 || (passes_on && found.contains({&node, 0})))
      found.insert(node.operands.begin() + first, node.operands.end());
  }
  return found;
}

/// As a detector joins boxes in pixels and scores.
bool joins_uneven_parts(const Node& node, const Ranges& ranges) {
  const auto whole = node.as<prim::Concat>() ? ranges.find({&node, 0}) : ranges.end();
  const auto width = [](const auto& entry) { return entry->second.high - entry->second.low; };
  return whole != ranges.end() && std::ranges::any_of(node.operands, [&](Value x) {
           const auto part = ranges.find(behind_views(x));
           return part != ranges.end() && width(part) * kMostRatioOfRanges < width(whole);
         });
}

}  // namespace

Survey::Survey(const Graph& graph, const Ranges& ranges)
    : uses_(count_uses(graph)), needs_floats_(find_coordinates(graph)) {
  for (const Node& node : graph.nodes()) {
    const auto is_such = [&](Value x) { return x.node().as<prim::Concat>() && needs_floats(x); };
    if (joins_uneven_parts(node, ranges) ||
        (node.as<prim::Concat>() &&
         std::ranges::any_of(node.operands | std::views::transform(behind_views), is_such)))
      needs_floats_.insert({&node, 0});
    if (!node.as<prim::Map>()) read_whole_.insert(node.operands.begin(), node.operands.end());
  }
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.as<prim::Contract>() || node.as<composites::Convolution>() ||
        before_products_.contains({&node, 0}))
      before_products_.insert(node.operands.begin(), node.operands.end());
  }
}

}  // namespace ingot::fixed_point
