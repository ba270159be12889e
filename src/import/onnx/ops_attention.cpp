// The operators of transformers. Inside them, tensors are [batch, heads, sequence, head size].
#include <cmath>

#include "import/onnx/operators.hpp"

namespace ingot::onnx {
namespace {

/// An input that has an axis of heads, or that the attribute `count` splits into heads.
Value heads_input(Op& op, int position, std::string_view count) {
  const Value x = op.float_input(position);
  op.ignore({count});
  if (x.rank() == 4) return x;
  if (x.rank() != 3) fail("input {} must have 3 or 4 axes, but is {}", position, x.type());
  const Sym heads = op.positive(count);
  return move_axis(reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), 2, 1);
}

/// Gives `y` the layout and the type of the first input.
Value like_first_input(Op& op, Value y) {
  const Value first = op.input(0);
  if (first.rank() == 3) y = reshape(move_axis(y, 1, 2), {y.dim(0), y.dim(2), y.dim(1) * y.dim(3)});
  return cast(y, first.dtype());
}

/// Repeats each head of keys or values for the heads of queries that share it.
Value shared_heads(Value x, const Sym& heads) {
  x.graph().require_le(1, min(x.dim(1), heads), "there must be at least one head");
  const Sym group = heads / x.dim(1);
  x.graph().require_equal(
      group * x.dim(1), heads,
      fmt::format("{} heads of queries can't share {} heads of keys", heads, x.dim(1)));
  return view(x, {x.dim(0), heads, x.dim(2), x.dim(3)},
              [&](const Index& i) { return Index{i[0], i[1] / group, i[2], i[3]}; });
}

Value hide_unless(Value visible, Value scores) {
  return where(broadcast_to(visible, scores.shape()), scores, -HUGE_VAL);
}

Value apply_mask(Op& op, Value scores, Value mask) {
  const bool selects = mask.dtype() == DType::Bool;
  if (op.opset() >= 24 && mask.rank() > 0) {
    // A mask that is too short hides the keys past its end.
    Shape after(mask.rank());
    after.back() = scores.dim(3) - mask.dim(-1);
    op.graph().require_le(0, after.back(), "'attn_mask' is longer than the keys");
    mask = pad(mask, Shape(mask.rank()), after, Scalar::lowest(mask.dtype()));
  }
  if (selects) return hide_unless(mask, scores);
  return scores + broadcast_to(cast(mask, scores.dtype()), scores.shape());
}

Value apply_masks(Op& op, Value scores, const Sym& past_length) {
  if (const Value mask = op.optional_input(3)) scores = apply_mask(op, scores, mask);
  if (op.flag("is_causal")) {
    const Value lead = iota(op.graph(), part(scores.shape(), 2),
                            [&](const Index& i) { return i[1] - i[0] - past_length; });
    scores = hide_unless(less_equal(lead, 0), scores);
  }
  if (op.optional_input(6)) {
    const Value lengths = with_trailing_axes(op.index_input(6), 4);
    scores = hide_unless(less(iota(op.graph(), {scores.dim(3)}, 0), lengths), scores);
  }
  return scores;
}

Values attention_op(Op& op) {
  const Value queries = widened(heads_input(op, 0, "q_num_heads"));
  const Value new_keys = heads_input(op, 1, "kv_num_heads");
  const auto after_past = [&](int position, Value x) {
    const Value past = op.optional_input(position);
    return past ? concat({past, x}, 2) : x;
  };
  const Value keys = after_past(4, new_keys);
  const Value values = after_past(5, heads_input(op, 2, "kv_num_heads"));
  const auto for_each_head = [&](Value x) {
    op.graph().require_equal(x.dim(0), queries.dim(0), "the inputs differ in batch size");
    return shared_heads(cast(x, queries.dtype()), queries.dim(1));
  };
  op.ignore({"softmax_precision"});

  const Value head_size = cast(dim_value(op.graph(), queries.dim(3)), queries.dtype());
  const Value scale =
      op.has("scale") ? operand_like(queries, op.real("scale")) : 1 / sqrt(head_size);
  const Value scores = matmul(queries, move_axis(for_each_head(keys), 2, 3)) * scale;
  const double cap = op.real("softcap", 0);
  const Value capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Value masked = apply_masks(op, capped, keys.dim(2) - new_keys.dim(2));
  const Value weights = softmax(masked, 3);

  const Values stages{scores, capped, masked, weights};
  const int64_t shown = op.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("'qk_matmul_output_mode' must be 0 to 3, but is {}", shown);
  return {like_first_input(op, matmul(weights, for_each_head(values))), keys, values,
          cast(stages[shown], op.input(0).dtype())};
}

Value rotary_embedding_op(Op& op) {
  const Value x = widened(heads_input(op, 0, "num_heads"));
  const int64_t given = op.integer("rotary_embedding_dim", 0);
  const Sym rotated = given == 0 ? x.dim(3) : given;
  const Sym pairs = rotated / 2;
  const std::string why = fmt::format("can't rotate {} of a head's {} elements", rotated, x.dim(3));
  op.graph().require_le(0, min(rotated, x.dim(3) - rotated), why);
  op.graph().require_equal(rotated % 2, 0, why);

  const auto table = [&](int position) {
    Value angles = cast(op.float_input(position), x.dtype());
    if (op.optional_input(3)) angles = take(angles, op.index_input(3), 0);
    return unsqueeze(broadcast_to(angles, {x.dim(0), x.dim(2), pairs}), {1});
  };
  const Value cosine = table(1);
  const Value sine = table(2);
  // The two elements of a pair are neighbours, or half of the rotated part apart.
  const bool interleaved = op.flag("interleaved");
  const Value a = slice(x, 3, 0, pairs, interleaved ? 2 : 1);
  const Value b = interleaved ? slice(x, 3, 1, pairs, 2) : slice(x, 3, pairs, pairs);
  const int member = interleaved ? 4 : 3;
  const Value turned = concat(
      {unsqueeze(cosine * a - sine * b, {member}), unsqueeze(sine * a + cosine * b, {member})},
      member);
  return like_first_input(op, concat({reshape(turned, {x.dim(0), x.dim(1), x.dim(2), rotated}),
                                      slice(x, 3, rotated, x.dim(3) - rotated)},
                                     3));
}

}  // namespace

Family attention_operators() {
  return {
      {"Attention", attention_op},
      {"RotaryEmbedding", rotary_embedding_op},
  };
}

}  // namespace ingot::onnx
