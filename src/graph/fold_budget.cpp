#include "graph/fold_budget.hpp"

#include "base/vectors.hpp"

namespace ingot {
namespace {

/// A weight may be widened, scaled, transformed and packed, and its sums taken.
constexpr double kElementsEarned = 64;
/// The interpreter multiplies so many times faster than it maps.
constexpr double kProductsInElement = 32;

double count_of(const Shape& shape) {
  double count = 1;
  for (const Sym& size : shape) count *= std::max<int64_t>(size.constant_term(), 1);
  return count;
}

double cost_of(const Node& node) {
  if (node.as<prim::Constant>() || node.as<prim::Input>()) return 0;
  double cost = 0;
  if (const auto* call = node.as<prim::Call>()) {
    for (const Node& inner : call->body->nodes()) cost += cost_of(inner);
  }
  for (const TensorType& type : node.types) cost += count_of(type.shape);
  if (const auto* contract = node.as<prim::Contract>()) {
    const Shape& lhs = node.operands[0].shape();
    cost += cost * count_of(part(lhs, lhs.size() - contract->reduce_rank)) / kProductsInElement;
  }
  if (node.as<prim::Reduce>() || node.as<prim::Sort>() || node.as<prim::Scatter>())
    cost += count_of(node.operands.back().shape());
  return cost;
}

}  // namespace

void FoldBudget::earn(const prim::Constant& constant) {
  if (counted_.insert(constant.tensor.data()).second)
    left_ += kElementsEarned * constant.tensor.size();
}

bool FoldBudget::spend(const Node& node) {
  const double cost = cost_of(node);
  if (cost > left_) return false;
  left_ -= cost;
  return true;
}

}  // namespace ingot
