// Finds attention however it was spelled: a product, any maps and views, a softmax along the keys,
// perhaps a guard against NaN, and a second product. What a model of halves rounds in between is
// left in float32.
#include <cfloat>
#include <cmath>

#include "base/narrow_float.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/compact.hpp"
#include "ops/attention/attention.hpp"
#include "ops/attention/softmax_product.hpp"
#include "ops/composites.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

bool is_head_size(const Sym& size) {
  return size.is_constant() && provably_le(2, size) && provably_le(size, kLargestHead);
}

const prim::View* plain_view(Value x) {
  const auto* view = x.node().as<prim::View>();
  return view && !view->fill && !view->stored ? view : nullptr;
}

/// Whether `x` is a map that only applies `op` to its operands, in their order.
bool applies(Value x, ScalarOp op) {
  const auto* map = x.node().as<prim::Map>();
  return map && map->function.steps.size() == 1 && map->function.steps[0].op == op &&
         map->function.steps[0].operands == sequence(0, x.node().operands.size());
}

/// The number that all elements of `x` are, if it is such a constant.
std::optional<double> only_number(Value x) {
  const auto* source = (plain_view(x) ? x.node().operands[0] : x).node().as<prim::Constant>();
  if (!source || source->tensor.size() != 1) return std::nullopt;
  return get_element(source->tensor, 0).to_double();
}

/// Whether `x` is a cast between float32 and a half.
bool changes_width(Value x) {
  if (!applies(x, ScalarOp::Cast)) return false;
  const auto [narrow, wide] = std::minmax({x.dtype(), x.node().operands[0].dtype()},
                                          [](DType a, DType b) { return size_of(a) < size_of(b); });
  return is_half(narrow) && wide == DType::F32;
}

Value seen_as(const prim::View& outer, Value source) {
  return view(source, outer.shape, [&](const Index&) { return outer.index; });
}

Value without_casts(Value x) {
  if (const prim::View* outer = plain_view(x))
    return seen_as(*outer, without_casts(x.node().operands[0]));
  return changes_width(x) ? without_casts(x.node().operands[0]) : x;
}

Value widen_if_half(Value x) { return is_half(x.dtype()) ? widen(x) : x; }

/// `x` before its halves were multiplied by single numbers, which go into `factors`. Tensor cores
/// can then take the halves straight from memory.
Value without_factors(Value x, Values& factors) {
  const Values& operands = x.node().operands;
  if (const prim::View* outer = plain_view(x))
    return seen_as(*outer, without_factors(operands[0], factors));
  if (changes_width(x) && x.dtype() == DType::F32)
    return widen(without_factors(operands[0], factors));
  for (int side = 0; side < 2 && is_half(x.dtype()) && applies(x, ScalarOp::Mul); ++side) {
    if (product(compact(operands[side]).shape()) != 1) continue;
    factors.push_back(widen(reshape(compact(operands[side]), {})));
    return without_factors(operands[1 - side], factors);
  }
  return x;
}

/// The `y` of `where(is_nan(y), 0, y)`, if `x` is that.
std::optional<Value> without_nan_guard(Value x) {
  if (!applies(x, ScalarOp::Select)) return std::nullopt;
  const Value y = x.node().operands[2];
  const bool is_guard = x.node().operands[0] == is_nan(y) && only_number(x.node().operands[1]) == 0;
  return is_guard ? std::optional(y) : std::nullopt;
}

/// The terms of a maximum that skips NaN.
Value without_nan(Value x) { return where(is_nan(x), x.literal(Scalar::lowest(x.dtype())), x); }

/// Whether a maximum that starts at `x` ends at the largest term, if that is a finite float32.
bool is_floor(Value x) {
  const bool skips_nan = applies(x, ScalarOp::Select) && x == without_nan(x.node().operands[2]);
  const std::optional<double> number = only_number(skips_nan ? x.node().operands[2] : x);
  return number && (*number <= -FLT_MAX || (skips_nan && std::isnan(*number)));
}

/// Whether `condition` holds only for rows of `logits` that are NaN.
bool implies_nan(Value condition, Value logits) {
  if (!applies(condition, ScalarOp::And))
    return condition == reduce(is_nan(logits), ScalarOp::And, {-1});
  return std::ranges::any_of(condition.node().operands,
                             [&](Value x) { return implies_nan(x, logits); });
}

/// Whether `x` is the largest of each row. Rows that hold a NaN or only minus infinity don't count,
/// since their softmax is NaN whatever is subtracted.
bool is_largest_of(Value x, Value logits) {
  const Values& in = x.node().operands;
  if (applies(x, ScalarOp::Select))
    return implies_nan(in[0], logits) && is_largest_of(in[2], logits);
  if (applies(x, ScalarOp::Max)) return is_floor(in[0]) && is_largest_of(in[1], logits);
  return x == reduce(logits, ScalarOp::Max, {-1}) ||
         x == reduce(without_nan(logits), ScalarOp::Max, {-1});
}

/// What `x` is the softmax of along the last axis, whether that has its name or is written out.
std::optional<Value> logits_of(Value x) {
  const auto operand = [](Value of, int position) { return of.node().operands[position]; };
  const auto* named = x.node().as<composites::Softmax>();
  if (named && named->axis == x.rank() - 1) return operand(x, 0);
  const auto* safe = x.node().as<composites::SafeSoftmax>();
  if (safe && safe->axis == x.rank() - 1) return operand(x, 0);
  if (x.rank() == 0 || !applies(x, ScalarOp::Div)) return std::nullopt;
  const Value powers = operand(x, 0);
  if (!applies(powers, ScalarOp::Exp) || !applies(operand(powers, 0), ScalarOp::Sub))
    return std::nullopt;

  // Equal nodes are shared, so what is built here is the same Value if it was there.
  const auto spreads = [&](Value whole, Value row) {
    return row.shape() == part(x.shape(), 0, x.rank() - 1) &&
           whole == broadcast_to(unsqueeze(row, {-1}), x.shape());
  };
  const Value logits = operand(operand(powers, 0), 0);
  const Value shift = operand(operand(powers, 0), 1);
  const Value row = behind_views(shift);
  if (!spreads(shift, row) || !spreads(operand(x, 1), sum(powers, {-1}))) return std::nullopt;
  return is_largest_of(row, logits) ? std::optional(logits) : std::nullopt;
}

/// The map `x` on other operands, of which some have been widened from halves.
Value map_of(Value x, Values operands) {
  const ScalarFunction& function = x.node().as<prim::Map>()->function;
  const ScalarOp op = function.steps.empty() ? ScalarOp::Bitcast : function.steps[0].op;
  if (op == ScalarOp::Div && applies(x, op) && behind_views(operands[1]).node().is_fixed)
    return widen_if_half(operands[0]) * (1 / widen_if_half(compact(operands[1])));
  if (is_half(x.dtype()) && op != ScalarOp::Bitcast && applies(x, op))
    return Value::apply(op, DType::F32, transformed(operands, widen_if_half));
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i] = cast(operands[i], function.parameters[i]);
  return widen_if_half({&x.graph().add(x.node().primitive, operands), 0});
}

struct ScoreSearch {
  Sym query;
  Sym key;

  /// `x` again, but from a marked copy of the product of queries and keys that it is computed from.
  /// Halves become float32.
  std::optional<Value> mark(Value x, const Index& at, int steps_left) const {
    const Node& node = x.node();
    Primitive primitive = node.primitive;
    Values operands = node.operands;
    if (auto* contract = std::get_if<prim::Contract>(&primitive)) {
      if (x.dtype() != DType::F32 || !pairs_queries_with_keys(node, at, query, key) ||
          !is_head_size(operands[0].dim(-1))) {
        return std::nullopt;
      }
      contract->form = prim::Contract::Absorbed();
      x.graph().set_origin(node.origin);
      Values factors;
      for (Value& operand : operands) operand = without_factors(operand, factors);
      const Value products(&x.graph().add(primitive, operands), 0);
      if (factors.empty()) return products;
      return products *
             std::accumulate(factors.begin() + 1, factors.end(), factors[0], std::multiplies());
    }
    const prim::View* view = plain_view(x);
    if (steps_left == 0 || (!view && !node.as<prim::Map>())) return std::nullopt;
    const Index source =
        view ? substitute(view->index, bind_all(index_variables(x.shape()), at)) : at;
    if (!is_simple(source)) return std::nullopt;
    for (Value& operand : operands) {
      const std::optional<Value> marked = mark(operand, source, steps_left - 1);
      if (!marked) continue;
      if (changes_width(x)) return marked;
      std::ranges::replace(operands, Value(operand), *marked);
      x.graph().set_origin(node.origin);
      return view ? Value(&x.graph().add(primitive, operands), 0) : map_of(x, operands);
    }
    return std::nullopt;
  }
};

std::optional<Value> as_attention(Value weights, Value values) {
  const Index index = index_variables(weights.shape());
  const prim::View* reshaping = plain_view(weights);
  const Index source = reshaping ? reshaping->index : index;
  const Value guarded = reshaping ? weights.node().operands[0] : weights;
  const std::optional<Value> unguarded = without_nan_guard(guarded);
  const std::optional<Value> logits = logits_of(unguarded.value_or(guarded));
  const auto moves_with_key = [&](const Sym& x) { return depends_on(x, index.back()); };
  if (!logits || guarded.dim(-1) != weights.dim(-1) || source.back() != index.back() ||
      std::ranges::count_if(source, moves_with_key) != 1) {
    return std::nullopt;
  }

  Graph& graph = weights.graph();
  const OriginRef origin = graph.origin();
  const std::optional<Value> scores =
      ScoreSearch{index.end()[-2], index.back()}.mark(*logits, source, kMostStepsToScores);
  graph.set_origin(origin);
  if (!scores || scores->dtype() != DType::F32) return std::nullopt;
  const ZeroWeights zeros = unguarded ? ZeroWeights::IfNan
                            : guarded.node().as<composites::SafeSoftmax>()
                                ? ZeroWeights::IfAllHidden
                                : ZeroWeights::Never;
  return softmax_product(
      view(*scores, weights.shape(), [&](const Index&) { return Index(source); }), values, zeros);
}

std::optional<Values> recognize(Graph& target, const Node& node, const Values& in) {
  if (node.as<composites::Attention>()) return decompose(node, target, in, recognize);
  const auto* contract = node.as<prim::Contract>();
  if (!contract || contract->reduce_rank != 1 || in[0].dtype() != DType::F32 ||
      in[0].rank() < contract->batch_rank + 2 || in[1].rank() != contract->batch_rank + 2 ||
      !is_head_size(in[1].dim(-1))) {
    return std::nullopt;
  }
  const std::optional<Value> result = as_attention(without_casts(in[0]), in[1]);
  return result ? std::optional(Values{*result}) : std::nullopt;
}

}  // namespace

std::unique_ptr<Graph> recognize_attention(const Graph& graph) { return rebuild(graph, recognize); }

}  // namespace ingot
