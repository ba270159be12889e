#include "rewrite/attention/score_bounds.hpp"

#include <array>

#include "base/vectors.hpp"
#include "graph/compact.hpp"

namespace ingot {
namespace {

/// A score of at most the first has a weight of exactly 0 beside one of at least the second. Masks
/// hold minus infinity, or about the least float32.
constexpr double kHiddenScore = -1e30;
constexpr double kVisibleScore = -1e29;

/// Whether a function only rises or only falls with one parameter, whatever the others are.
bool is_monotonic_in(const ScalarFunction& function, int parameter) {
  using enum ScalarOp;
  std::vector<int> moving{parameter};
  for (int slot = function.parameters.size(); const ScalarFunction::Step& step : function.steps) {
    const auto moves = [&](int operand) { return contains(moving, operand); };
    if (const auto count = std::ranges::count_if(step.operands, moves)) {
      const bool keeps_order =
          contains(std::array{Add, Sub, Mul, Neg, Min, Max, Tanh, Select}, step.op) ||
          (step.op == Div && moves(step.operands[0]));
      if (count > 1 || !keeps_order) return false;
      moving.push_back(slot);
    }
    ++slot;
  }
  return true;
}

/// `x`, compacted, if every product of a query and a key were `product`. It gives nothing unless
/// `x` is a monotonic function of that.
std::optional<Value> with_product(Value x, double product,
                                  int steps_left = 2 * kMostStepsToScores) {
  const Node& node = x.node();
  if (const auto* contract = node.as<prim::Contract>(); contract && contract->is_absorbed())
    return full(x.graph(), Shape(x.rank(), 1), {x.dtype(), product});
  const auto* outer = node.as<prim::View>();
  const auto* step = node.as<prim::Map>();
  if (steps_left == 0 || !(step || (outer && !outer->fill))) return std::nullopt;

  for (int position = 0; position < node.operands.size(); ++position) {
    const Value source = node.operands[position];
    const std::optional<Value> inner = with_product(source, product, steps_left - 1);
    if (!inner) continue;
    if (outer)
      return compact(view(broadcast_to(*inner, source.shape()), x.shape(),
                          [&](const Index&) { return outer->index; }));
    if (!is_monotonic_in(step->function, position) || std::ranges::count(node.operands, source) > 1)
      return std::nullopt;
    Values operands = transformed(node.operands, compact);
    operands[position] = *inner;
    return Value(&x.graph().add(*step, broadcast_together(operands)), 0);
  }
  return std::nullopt;
}

}  // namespace

Value ScoreBounds::is_hidden() const {
  return map({one, other}, [](const Exprs& e) {
    return less_equal(e[0], kHiddenScore) & less_equal(e[1], kHiddenScore);
  });
}

Value ScoreBounds::is_visible() const {
  return map({one, other}, [](const Exprs& e) {
    return greater_equal(e[0], kVisibleScore) & greater_equal(e[1], kVisibleScore);
  });
}

KeyRange ScoreBounds::visible_keys() const {
  Graph& graph = one.graph();
  const Value keys = cast(dim_value(graph, one.dim(-1)), DType::I32);
  const Value key = cast(iota(graph, {one.dim(-1)}, 0), DType::I32);
  const Values found =
      reduce({where(is_hidden(), INT32_MAX, key), where(is_hidden(), -1, key), is_visible()}, {-1},
             {{DType::I32, INT32_MAX}, {DType::I32, -1}, {DType::Bool, false}},
             [](const Exprs& a, const Exprs& b) {
               return Exprs{minimum(a[0], b[0]), maximum(a[1], b[1]), a[2] | b[2]};
             });
  return {where(found[2], found[0], 0), where(found[2], found[1] + 1, keys)};
}

std::optional<ScoreBounds> bound_scores(Value scores, double largest_product) {
  const std::optional<Value> low = with_product(scores, -largest_product);
  if (!low || low->dim(-1) != scores.dim(-1) || scores.dim(-1) == 1) return std::nullopt;
  return ScoreBounds{*low, *with_product(scores, largest_product)};
}

}  // namespace ingot
