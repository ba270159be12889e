// The user's word that an input marks padding. This step only says so in the graph: it zeroes the
// outputs there, and lets weak masks hide their keys. `skip_padding` then finds what is not needed.
#include <limits>
#include <set>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/attention/score_bounds.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/slicing.hpp"

namespace ingot {
namespace {

/// Older models mask with -10,000, which hides a key unless the scores themselves are that large.
constexpr double kWeaklyHiddenScore = -9000;
constexpr double kClearlyVisibleScore = -1000;

Value find_mask(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.inputs(), name, &NamedValue::name);
  if (found == graph.inputs().end()) {
    fail("there is no input {} to unpad by; the inputs are {}", quote(name),
         fmt::join(transformed(graph.inputs(), [](const NamedValue& x) { return quote(x.name); }),
                   ", "));
  }
  if (found->value.rank() != 2)
    fail("a mask to unpad by is [sequences, positions], but {} is {}", quote(name),
         found->value.type());
  return found->value;
}

/// The axes of an operand that an axis of a node's result runs along.
Axes axes_behind(const Node& node, int axis, int operand) {
  const Sym variable = index_variables(node.types[0].shape)[axis];
  const auto* view = node.as<prim::View>();
  const auto* gather = node.as<prim::Gather>();
  if (gather && operand > 0) return {axis};
  const Axes results = result_axes(node, operand);
  Axes found = sequence(0, node.operands[operand].rank());
  std::erase_if(found, [&](int own) {
    if (view) return !depends_on(view->index[own], variable);
    if (gather) return !depends_on(gather->index[own].value_or(0), variable);
    return results.empty() || results[own] != axis;
  });
  return found;
}

/// Whether an axis of a value is one of the mask's. Equal fixed sizes don't tell, since an
/// embedding may be as wide as the texts are long, so such an axis is followed back to the inputs.
bool is_axis_of_mask(Value x, int axis, Value mask, int mask_axis) {
  const Sym& size = mask.dim(mask_axis);
  if (!size.is_constant())
    return depends_on(x.dim(axis), size) && estimate(x.dim(axis)) == estimate(size);
  if (x.dim(axis) != size || size == 1) return x.dim(axis) == size;
  std::set<std::pair<int, int>> seen;
  for (std::vector pending{std::pair(&x.node(), axis)}; !pending.empty();) {
    const auto [node, along] = pending.back();
    pending.pop_back();
    if (node->is_fixed || node->control() || node->as<prim::Extern>() ||
        node->types[0].shape[along] == 1 || !seen.emplace(node->id, along).second)
      continue;
    if (node->as<prim::Input>() && along == mask_axis &&
        part(node->types[0].shape, 0, 2) == mask.shape())
      return true;
    for (int operand = 0; operand < node->operands.size(); ++operand) {
      for (const int own : axes_behind(*node, along, operand))
        pending.emplace_back(&node->operands[operand].node(), own);
    }
  }
  return false;
}

Value zeroed_at_padding(Value output, Value mask) {
  Axes axes;
  for (const int mask_axis : {0, 1}) {
    const Axes free = other_axes(axes, output.rank());
    const auto found = std::ranges::find_if(
        free, [&](int axis) { return is_axis_of_mask(output, axis, mask, mask_axis); });
    if (found == free.end()) return output;
    axes.push_back(*found);
  }
  const Value is_real = broadcast_to(not_equal(mask, 0), picked(output.shape(), axes));
  return where(view(is_real, output.shape(), [&](const Index& i) { return picked(i, axes); }),
               output, 0);
}

std::optional<Values> strengthen_mask(Graph&, const Node& node, const Values& in) {
  const auto* attention = node.as<composites::SoftmaxProduct>();
  const auto bounds = attention ? bound_scores(in[kScores], 0) : std::nullopt;
  if (!bounds || bounds->one.node().is_fixed) return std::nullopt;
  const Value bias = bounds->one;
  const Value hides = less_equal(bias, kWeaklyHiddenScore) &
                      reduce(greater_equal(bias, kClearlyVisibleScore), ScalarOp::Or, {-1}, true);
  const Value scores =
      in[kScores] + where(hides, operand_like(bias, std::numeric_limits<float>::lowest()), 0);
  return Values{attention->apply(joined(Values{scores}, part(in, 1)))};
}

}  // namespace

std::unique_ptr<Graph> unpad(const Graph& graph, const std::string& mask) {
  find_mask(graph, mask);
  return rebuild(graph, strengthen_mask, {}, [&](Value output) {
    return zeroed_at_padding(output, find_mask(output.graph(), mask));
  });
}

}  // namespace ingot
