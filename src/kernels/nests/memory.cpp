#include "kernels/nests/memory.hpp"

#include <ranges>

#include "base/vectors.hpp"

namespace ingot::kernels {
namespace {

constexpr int64_t kMostTimesLarger = 4;
constexpr int64_t kFreeElements = 1 << 22;

}  // namespace

std::vector<Sym> conditions_on_memory(const Graph& graph, const std::vector<TensorType>& buffers) {
  const Shape sizes = transformed(buffers, [](const TensorType& x) { return product(x.shape); });
  Sym allowed = kFreeElements;
  for (const Sym& size : sizes) allowed += kMostTimesLarger * size;

  // A map is computed on the way if each of its elements goes, once, into one stage.
  struct Use {
    const Node* stage;
    Sym evaluations;

    bool operator==(const Use&) const = default;
  };
  std::vector<std::vector<Use>> uses(graph.nodes().size());
  const std::vector<int> counts = count_uses(graph);
  std::vector<Sym> conditions;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (counts[node.id] == 0) continue;
    const Sym size = product(node.types[0].shape);
    const std::vector<Use>& own = uses[node.id];
    const auto* view = node.as<prim::View>();
    const bool is_fused =
        (view && !view->fill) || ((view || node.as<prim::Map>() || node.as<prim::Iota>()) &&
                                  own.size() == 1 && own[0].stage && own[0].evaluations == size);
    if (!is_fused && !contains(sizes, size) && !provably_le(size, allowed))
      conditions.push_back(allowed - size);
    for (const Value& x : node.operands) {
      const bool needs_memory = !view && !node.as<prim::Map>() && !node.as<prim::Reduce>();
      const Use itself{needs_memory ? nullptr : &node, view ? size : product(x.shape())};
      for (const Use& use : is_fused && !own.empty() ? own : std::vector{itself}) {
        if (!contains(uses[x.node().id], use)) uses[x.node().id].push_back(use);
      }
    }
  }
  return conditions;
}

}  // namespace ingot::kernels
