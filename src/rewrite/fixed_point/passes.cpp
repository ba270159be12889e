#include "rewrite/passes.hpp"

#include <unordered_set>

#include "ops/quantized/quantization.hpp"
#include "rewrite/fixed_point/constants.hpp"
#include "rewrite/fixed_point/float_rounding.hpp"
#include "rewrite/fixed_point/rounder.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

bool multiplies_bytes(const Node& node) {
  const auto is_bytes = [](Value x) { return is_affine(behind_views(x).node()); };
  return node.as<composites::IntegerProduct>() ||
         ((node.as<prim::Contract>() || node.as<composites::Convolution>()) &&
          std::ranges::all_of(node.operands, is_bytes));
}

/// A rule for the nodes that follow an integer product. Those are rounded otherwise than the
/// model's floats would be in any case.
std::unique_ptr<Graph> rebuild_after_products(const Graph& graph, const Rule& rule) {
  std::unordered_set<const Node*> found;
  const auto is_found = [&](Value x) { return found.contains(&x.node()); };
  return rebuild(graph, [&](Graph& target, const Node& node, const Values& in) {
    if (multiplies_bytes(node) || std::ranges::any_of(node.operands, is_found)) found.insert(&node);
    return found.contains(&node) ? rule(target, node, in) : std::nullopt;
  });
}

/// Each platform has its own approximations of these.
bool calls_math_library(const Node& node) {
  const auto* map = node.as<prim::Map>();
  return map && std::ranges::any_of(map->function.steps, [](const ScalarFunction::Step& step) {
           return !step.operands.empty() && step.op >= ScalarOp::Pow && step.op <= ScalarOp::Atanh;
         });
}

}  // namespace

std::unique_ptr<Graph> use_fixed_point(const Graph& graph) {
  using namespace fixed_point;
  Rounder rounder(Accuracy::Full);
  const auto rounded = rebuild_after_products(
      graph, [&](Graph& target, const Node& node, const Values& in) -> std::optional<Values> {
        if (!node.as<composites::Quantize>()) return std::nullopt;
        const std::optional<ByteGrid> grid = ByteGrid::of(target.add(node.primitive, in));
        return grid ? std::optional(Values{rounder.quantize(in[0], *grid)}) : std::nullopt;
      });
  Tables tables;
  return rebuild_after_products(
      *rounded, [&](Graph& target, const Node& node, const Values& in) -> std::optional<Values> {
        if (!calls_math_library(node)) return std::nullopt;
        const std::optional<Table>& table = tables.of({&target.add(node.primitive, in), 0});
        return table ? std::optional(Values{look_up(table->entries, table->bytes)}) : std::nullopt;
      });
}

std::unique_ptr<Graph> round_in_integers(const Graph& graph, bool branches) {
  using namespace fixed_point;
  return rebuild(
      graph, [&](Graph& target, const Node& node, const Values& in) -> std::optional<Values> {
        if (node.is_constant) return std::nullopt;
        if (node.as<composites::Quantize>()) {
          const std::optional<ByteGrid> grid = ByteGrid::of(target.add(node.primitive, in));
          if (!grid) return std::nullopt;
          return Values{round_by_addition(in[0] / grid->scale, {grid->type, grid->zero_point})};
        }
        if (!node.as<composites::Requantize>() || !is_byte(in[2].dtype())) return std::nullopt;
        const Value multiplier = simplest(in[1]);
        const std::optional<double> zero_point = uniform_number(in[2]);
        if (!zero_point || !can_requantize_in_integers(multiplier)) return std::nullopt;
        return Values{broadcast_to(
            requantize_in_integers(in[0], multiplier, {in[2].dtype(), *zero_point}, branches),
            node.types[0].shape)};
      });
}

}  // namespace ingot
