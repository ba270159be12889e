#include "ops/attention/attention.hpp"

#include <array>
#include <cmath>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/composites.hpp"

namespace ingot {
namespace {

/// Multiplies each head of `x` by the head of `shared` that serves it. The heads of a run become
/// rows of one product, so a shared head is read once and never copied.
Value product_by_head(Value x, Value shared) {
  Graph& graph = x.graph();
  const Sym& runs = shared.dim(1);
  graph.require_equal(shared.dim(0), x.dim(0), "the inputs differ in batch size");
  graph.require_le(1, min(x.dim(1), runs), "there must be at least one head");
  const Sym run = x.dim(1) / runs;
  graph.require_equal(
      run * runs, x.dim(1),
      fmt::format("{} heads of queries can't share {} heads of keys", x.dim(1), runs));
  shared = cast(shared, x.dtype());
  if (run == 1) return contract(x, shared, 2, 1);
  const Value y = contract(reshape(x, {x.dim(0), runs, run, x.dim(2), x.dim(3)}), shared, 2, 1);
  return reshape(y, {x.dim(0), x.dim(1), x.dim(2), shared.dim(3)});
}

Value mask_scores(Value scores, const Scoring& scoring) {
  const Shape shape = scores.shape();
  const auto hide_unless = [&](Value visible) {
    scores = where(broadcast_to(visible, shape), scores, -HUGE_VAL);
  };
  const Value key = iota(scores.graph(), {shape[3]}, 0);
  if (scoring.bias) scores = scores + broadcast_to(cast(scoring.bias, scores.dtype()), shape);
  if (scoring.visible) hide_unless(scoring.visible);
  if (scoring.first_key) hide_unless(less_equal(scoring.first_key, key));
  if (scoring.end_key) hide_unless(less(key, scoring.end_key));
  return scores;
}

Value softmax_with_sinks(Value scores, Value sinks) {
  sinks = unsqueeze(broadcast_to(cast(sinks, scores.dtype()), {scores.dim(1)}), {1, 2});
  const Value largest = maximum(reduce(scores, ScalarOp::Max, {3}, true), sinks);
  const Value weights = exp(scores - largest);
  return weights * (1 / (sum(weights, {3}, true) + exp(sinks - largest)));
}

/// The scale and the cap, which may be null, as scalars of the graph.
struct Factors {
  Value scale;
  Value cap;

  Factors(Value wide_queries, const Scoring& scoring) {
    const Value size = dim_value(wide_queries.graph(), wide_queries.dim(3));
    scale = scoring.scale ? operand_like(wide_queries, *scoring.scale)
                          : 1 / sqrt(cast(size, wide_queries.dtype()));
    if (scoring.cap > 0) cap = operand_like(wide_queries, scoring.cap);
  }
};

Scores score(Value queries, Value keys, const Factors& factors, const Scoring& scoring) {
  const Value scaled = product_by_head(widen(queries), move_axis(keys, 2, 3)) * factors.scale;
  const Value capped = factors.cap ? tanh(scaled / factors.cap) * factors.cap : scaled;
  const Value masked = mask_scores(capped, scoring);
  return {scaled, capped, masked,
          scoring.sinks ? softmax_with_sinks(masked, scoring.sinks) : softmax(masked, 3)};
}

void check_heads(Value x) {
  if (x.rank() != 4 || !is_float(x.dtype())) {
    fail("attention needs floats of the shape [batch, heads, sequence, size], not {}", x.type());
  }
}

}  // namespace

Scores attention_scores(Value queries, Value keys, const Scoring& scoring) {
  std::ranges::for_each(Values{queries, keys}, check_heads);
  return score(queries, keys, Factors(widen(queries), scoring), scoring);
}

Value weigh_values(Value weights, Value values) {
  check_heads(values);
  return product_by_head(weights, values);
}

Value attention(Value queries, Value keys, Value values, const Scoring& scoring) {
  std::ranges::for_each(Values{queries, keys, values}, check_heads);
  Factors factors(widen(queries), scoring);
  Scoring inner = scoring;
  const std::array<std::pair<const char*, Value*>, 7> parts{{{"scale", &factors.scale},
                                                             {"cap", &factors.cap},
                                                             {"bias", &inner.bias},
                                                             {"visible", &inner.visible},
                                                             {"first_key", &inner.first_key},
                                                             {"end_key", &inner.end_key},
                                                             {"sinks", &inner.sinks}}};
  Values operands{queries, keys, values};
  std::vector<std::string_view> given;
  for (const auto& [name, value] : parts) {
    if (!*value) continue;
    given.emplace_back(name);
    operands.push_back(*value);
  }
  return composite(composites::Attention(given), operands, [&](const Values& in) {
    for (size_t position = 3; const auto& [name, value] : parts) {
      if (*value) *value = in[position++];
    }
    const Value weights = score(in[0], in[1], factors, inner).weights;
    return Values{cast(weigh_values(weights, in[2]), queries.dtype())};
  })[0];
}

}  // namespace ingot
