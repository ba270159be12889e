// Finds each query's range of keys, however the model spells its mask.
//
// A score is a function of one product of a query and a key, and of masks and biases. If that
// function is monotonic, its values at the least and the largest product bound the score. Those
// bounds depend on the masks alone, so they are computed once for all heads and layers, and at
// compile time where the masks are constant.
#include <array>

#include "base/vectors.hpp"
#include "ops/attention/softmax_product.hpp"
#include "rewrite/compact.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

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
std::optional<Value> with_product(Value x, double product, int steps_left = kMostStepsToScores) {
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

/// The keys from the first that may be visible to the last. A query that might see none gets all,
/// since the model then weighs even the hidden ones.
KeyRange range_between(Value one_bound, Value other_bound) {
  Graph& graph = one_bound.graph();
  const Value keys = cast(dim_value(graph, one_bound.dim(-1)), DType::I32);
  const Value key = cast(iota(graph, {one_bound.dim(-1)}, 0), DType::I32);
  // With a NaN, a key is neither surely hidden nor surely visible.
  const auto of_bounds = [&](const Value& x, const std::function<Expr(const Exprs&)>& body) {
    return map({one_bound, other_bound, x}, body);
  };
  const auto unless_hidden = [&](const Value& x, int64_t otherwise) {
    return of_bounds(x, [&](const Exprs& e) {
      return where(less_equal(e[0], kHiddenScore) & less_equal(e[1], kHiddenScore), otherwise,
                   e[2]);
    });
  };
  const Value is_visible = map({one_bound, other_bound}, [](const Exprs& e) {
    return greater_equal(e[0], kVisibleScore) & greater_equal(e[1], kVisibleScore);
  });
  const Values found =
      reduce({unless_hidden(key, INT32_MAX), unless_hidden(key, -1), is_visible}, {-1},
             {{DType::I32, INT32_MAX}, {DType::I32, -1}, {DType::Bool, false}},
             [](const Exprs& a, const Exprs& b) {
               return Exprs{minimum(a[0], b[0]), maximum(a[1], b[1]), a[2] | b[2]};
             });
  return {where(found[2], found[0], 0), where(found[2], found[1] + 1, keys)};
}

std::optional<Values> bound(Graph&, const Node& node, const Values& in) {
  const auto* attention = node.as<composites::SoftmaxProduct>();
  if (!attention || in.size() > kFirstKey) return std::nullopt;
  const Value scores = in[kScores];
  const std::optional<Value> low = with_product(scores, -kLargestProductInRange);
  // Masks that are as many as the scores would cost more to search than they could save.
  if (!low || low->dim(-1) != scores.dim(-1) || scores.dim(-1) == 1 ||
      (low->shape() == scores.shape() && !low->node().is_constant))
    return std::nullopt;
  const KeyRange keys = range_between(*low, *with_product(scores, kLargestProductInRange));
  const Shape queries = part(scores.shape(), 0, scores.rank() - 1);
  return Values{
      softmax_product(scores, in[kWeighedValues], attention->zeros,
                      {broadcast_to(keys.first, queries), broadcast_to(keys.end, queries)})};
}

}  // namespace

std::unique_ptr<Graph> bound_keys(const Graph& graph) { return rebuild(graph, bound); }

}  // namespace ingot
