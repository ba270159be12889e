#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/eval/interpreter.hpp"

#include "graph/fold_budget.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

/// Any result up to this many elements is folded.
constexpr int64_t kSmall = int64_t{1} << 14;
/// A packed operand is padded to whole panels, so it may outgrow its source.
constexpr int64_t kPackingGrowth = 16;
/// The interpreter does about this many multiplications in a tenth of a second.
constexpr double kMaxProducts = 1e8;

int64_t elements(const Shape& shape) { return *product(shape).constant(); }

/// The constant that `x` is a view of, if any.
const prim::Constant* source(Value x) { return behind_views(x).node().as<prim::Constant>(); }

Tensor read(Value x) { return interpret(x.node(), transformed(x.node().operands, read))[0]; }

bool is_worth_folding(const Node& node, const Values& operands) {
  const auto* view = node.as<prim::View>();
  if (node.as<prim::Constant>() || (view && !view->stored)) return false;
  const DType type = node.types[0].dtype;
  int64_t budget = kSmall;
  for (const Value& x : operands) {
    if (!source(x)) return false;
    // Quantised weights stay small: bytes earn room only for what an integer product takes.
    if (size_of(x.dtype()) == 1 && size_of(type) > 1 && type != DType::I16) continue;
    budget += source(x)->tensor.size() * (view ? kPackingGrowth : 1);
  }
  for (Value x : joined(operands, node.results())) {
    if (elements(x.shape()) > budget) return false;
  }
  if (const auto* contract = node.as<prim::Contract>()) {
    const Shape depth = part(operands[0].shape(), operands[0].rank() - contract->reduce_rank);
    return static_cast<double>(elements(node.types[0].shape)) * elements(depth) <= kMaxProducts;
  }
  return !node.as<prim::Call>();
}

}  // namespace

std::unique_ptr<Graph> fold_constants(const Graph& graph) {
  // Each node alone stays small, but a chain of them could double again and again.
  FoldBudget budget;
  return rebuild(
      graph, [&](Graph& target, const Node& node, const Values& operands) -> std::optional<Values> {
        if (const auto* own = node.as<prim::Constant>()) budget.earn(*own);
        if (!node.is_constant || !is_worth_folding(node, operands) || !budget.spend(node))
          return std::nullopt;
        return transformed(interpret(node, transformed(operands, read)),
                           [&](const Tensor& result) { return constant(target, result); });
      });
}

}  // namespace ingot
