// The standard operators of transformers.
#include <cmath>

#include "import/onnx/heads.hpp"
#include "import/onnx/operators.hpp"
#include "ops/attention/attention.hpp"

namespace ingot::onnx {
namespace {

/// An input that has an axis of heads, or that the attribute `count` splits into heads.
Value heads_input(Op& op, int position, std::string_view count) {
  const Value x = op.float_input(position);
  op.ignore({count});
  if (x.rank() == 4) return x;
  if (x.rank() != 3) fail("input {} must have 3 or 4 axes, but is {}", position, x.type());
  return split_heads(x, op.positive(count));
}

Value like_first_input(Op& op, Value y) { return op.input(0).rank() == 3 ? merge_heads(y) : y; }

/// A mask that is too short hides the keys past its end.
Value lengthened(Value mask, const Sym& keys) {
  Shape after(mask.rank());
  after.back() = keys - mask.dim(-1);
  mask.graph().require_le(0, after.back(), "'attn_mask' is longer than the keys");
  return pad(mask, Shape(mask.rank()), after, Scalar::lowest(mask.dtype()));
}

/// How many keys a query sees on one side of its own, if there is a limit.
std::optional<int64_t> window_size(Op& op, std::string_view name) {
  const int64_t size = op.opset() >= 25 ? op.integer(name, -1) : -1;
  if (size < -1) fail("the attribute {} must be -1 or more, but is {}", quote(name), size);
  return size == -1 ? std::nullopt : std::optional(std::min(size, kMaxDim));
}

/// Limits the keys by causality, by a window and by the `lengths` of a static cache, which may be
/// null. The queries follow the `past` keys, or else end where the cache's keys end.
void limit_keys(Op& op, Scoring& scoring, Value queries, const Sym& past, Value lengths) {
  const auto beside_query = [&](int64_t offset) {
    return lengths && past == 0 ? lengths + query_positions(queries, offset - queries.dim(2))
                                : query_positions(queries, past + offset);
  };
  if (const auto left = window_size(op, "left_window_size"))
    scoring.first_key = beside_query(-*left);
  std::optional<int64_t> right = window_size(op, "right_window_size");
  if (op.flag("is_causal")) right = 0;
  if (right) scoring.end_key = beside_query(*right + 1);
  if (lengths) scoring.end_key = right ? minimum(scoring.end_key, lengths) : lengths;
}

/// Whether the masks leave each query a key. The scores have no say, so a NaN in them stays.
Value sees_a_key(const Scoring& scoring, Value keys) {
  const Value key = iota(keys.graph(), {keys.dim(2)}, 0);
  Value visible = full(keys.graph(), key.shape(), Scalar(DType::Bool, true));
  if (scoring.visible) visible = visible & scoring.visible;
  if (scoring.bias) visible = visible & not_equal(widened(scoring.bias), -HUGE_VAL);
  if (scoring.first_key) visible = visible & less_equal(scoring.first_key, key);
  if (scoring.end_key) visible = visible & less(key, scoring.end_key);
  return reduce(visible, ScalarOp::Or, {-1}, true);
}

Values attention_op(Op& op) {
  const Value given = heads_input(op, 0, "q_num_heads");
  const Value queries = at_least_as_precise(op, "softmax_precision", given);
  const Value new_keys = heads_input(op, 1, "kv_num_heads");
  const auto after_past = [&](int position, Value x) {
    const Value past = op.held_input(position);
    return past ? concat({past, rounded_for(x, past)}, 2) : x;
  };
  const Value keys = after_past(4, new_keys);
  const Value values = after_past(5, heads_input(op, 2, "kv_num_heads"));
  op.declare_output(2, op.declared_type(2));

  Scoring scoring{.cap = op.real("softcap", 0)};
  if (op.has("scale")) scoring.scale = op.real("scale");
  Value mask = op.optional_input(3);
  if (mask) {
    if (op.opset() >= 24 && mask.rank() > 0) mask = lengthened(mask, keys.dim(2));
    (mask.dtype() == DType::Bool ? scoring.visible : scoring.bias) = mask;
  }
  const Value lengths = op.optional_input(6) ? with_trailing_axes(op.index_input(6), 4) : Value();
  limit_keys(op, scoring, queries, keys.dim(2) - new_keys.dim(2), lengths);

  // A query that sees no key gives zeros.
  const auto unless_blind = [&](Value x) {
    if (!mask && !lengths && !scoring.first_key) return x;
    return where(broadcast_to(sees_a_key(scoring, keys), x.shape()), x, 0);
  };
  const Value y = cast(unless_blind(attention(queries, keys, values, scoring)), given.dtype());
  Values results{like_first_input(op, y), keys, values};
  const int64_t shown = op.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("'qk_matmul_output_mode' must be 0 to 3, but is {}", shown);
  if (op.wants_output(3)) {
    const auto [scaled, capped, masked, weights] = attention_scores(queries, keys, scoring);
    results.push_back(
        cast(Values{scaled, capped, masked, unless_blind(weights)}[shown], y.dtype()));
  }
  return results;
}

/// Applies the subgraph `name`, if the node has it, to all scores at once.
Value modified(Op& op, std::string_view name, Value scores, DType precision) {
  if (!op.has(name)) return scores;
  const Values results =
      op.scope().add_subgraph(op.subgraph(name), nullptr, {cast(scores, precision)});
  if (results.size() != 1) fail("{} must have 1 output, but has {}", quote(name), results.size());
  require_shape(results[0], scores.shape(), fmt::format("the output of {}", quote(name)));
  return cast(results[0], scores.dtype());
}

Value flex_attention_op(Op& op) {
  const DType type = op.float_input(0).dtype();
  const Value queries = at_least_as_precise(op, "softmax_precision", op.input(0));
  const Value keys = op.float_input(1);
  const Value values = op.float_input(2);
  const DType precision = op.dtype("softmax_precision", working_type(queries.dtype()));
  Scoring scoring;
  if (op.has("scale")) scoring.scale = op.real("scale");
  if (!op.has("score_mod") && !op.has("prob_mod"))
    return cast(attention(queries, keys, values, scoring), type);

  const Value scores =
      modified(op, "score_mod", attention_scores(queries, keys, scoring).scaled, precision);
  const Value weights = modified(op, "prob_mod", softmax(scores, 3), precision);
  return cast(weigh_values(weights, values), type);
}

Value rotary_embedding_op(Op& op) {
  const Value x = heads_input(op, 0, "num_heads");
  const int64_t given = op.integer("rotary_embedding_dim", 0);
  Rotation rotation{op.table_input(1), op.table_input(2), op.flag("interleaved")};
  if (op.optional_input(3)) rotation = rotation.at_positions(op.index_input(3));
  return like_first_input(op, rotate_heads(x, given == 0 ? x.dim(3) : given, rotation));
}

}  // namespace

Family attention_operators() {
  return {
      {"Attention", attention_op},
      {"RotaryEmbedding", rotary_embedding_op},
      {"ai.onnx.preview.FlexAttention", flex_attention_op},
  };
}

}  // namespace ingot::onnx
