// ONNX Runtime's operators of attention.
#include "graph/control.hpp"
#include "import/onnx/fused.hpp"
#include "import/onnx/quantized.hpp"
#include "ops/attention/attention.hpp"

namespace ingot::onnx {
namespace {

/// The keys or the values of the steps so far.
struct History {
  /// Those that the queries attend to.
  Value all;
  /// The cache for the next step.
  Value present;
};

/// With `used`, the past is a buffer that holds that many steps and keeps its size.
History extend(Value past, Value fresh, const std::optional<Sym>& used) {
  if (!past) return {fresh, fresh};
  fresh = rounded_for(fresh, past);
  if (!used) {
    const Value all = concat({past, fresh}, 2);
    return {all, all};
  }
  const Sym end = *used + fresh.dim(2);
  past.graph().require_le(end, past.dim(2), "the new tokens don't fit the buffer of the past");
  const Value present =
      concat({slice(past, 2, 0, *used), fresh, slice(past, 2, end, past.dim(2) - end)}, 2);
  return {slice(present, 2, 0, end), present};
}

Sym past_sequence_length(Op& op, int position) {
  return bind_dim(op.index_input(position), "'past_sequence_length'");
}

/// A list that starts with the end of each row's keys. If it has two numbers for each row, the
/// starts follow. If it has 3 * batch + 2, the rest are offsets for packed rows, and add nothing.
Value visible_from_list(Value list, const Sym& batch, const Sym& keys) {
  Graph& graph = list.graph();
  const Sym& length = list.dim(0);
  const auto distance = [&](const Sym& x) { return max(length - x, x - length); };
  graph.require_le(min(distance(batch), min(distance(2 * batch), distance(3 * batch + 2))), 0,
                   fmt::format("a mask of {} numbers doesn't fit a batch of {}", length, batch));
  const auto column = [&](const Sym& start) {
    return view(
        list, {batch, 1, 1, 1}, [&](const Index& i) { return Index{start + i[0]}; },
        Scalar(list.dtype(), 0));
  };
  const Value key = iota(graph, {keys}, 0);
  const Value before_end = less(key, column(0));
  if (length == batch) return before_end;
  const Value has_starts = equal(dim_value(graph, length - 2 * batch), 0);
  return before_end & (~has_starts | less_equal(column(batch), key));
}

/// Which keys a padding mask shows, shaped to broadcast to the scores.
Value visible_from_mask(Value mask, Value queries, const Sym& keys) {
  const Sym& count = queries.dim(2);
  switch (mask.rank()) {
    case 1: return visible_from_list(mask, queries.dim(0), keys);
    case 2: return greater(unsqueeze(mask, {1, 2}), 0);
    case 3: return greater(unsqueeze(mask, {1}), 0);
    case 4:
      // It has a row and a column for each position that the model can reach.
      mask.graph().require_le(count, keys, "a mask with 4 axes needs a key for each query");
      mask.graph().require_le(keys, min(mask.dim(2), mask.dim(3)), "the mask is too short");
      return greater(slice(slice(mask, 2, keys - count, count), 3, 0, keys), 0);
    default: fail("the mask must have 1 to 4 axes, but is {}", mask.type());
  }
}

/// Where the keys end for each query of a unidirectional attention. The queries follow the `past`
/// keys, and ONNX Runtime hides none from the last, even if there are more new keys than queries.
Value causal_ends(Value queries, const Sym& past, const Sym& keys) {
  const Sym& count = queries.dim(2);
  return iota(queries.graph(), {count, 1}, [&](const Index& i) {
    const Sym is_last = max(i[0] + 2 - count, 0);
    return past + i[0] + 1 + is_last * max(keys - past - count, 0);
  });
}

/// Reads the attributes, and the mask and the bias at these positions. `fresh` are the last keys.
Scoring padded_scoring(Op& op, Value queries, Value keys, Value fresh, int mask,
                       std::optional<int> bias) {
  Scoring scoring{.scale = fused_scale(op)};
  if (bias && op.optional_input(*bias)) scoring.bias = widened(op.float_input(*bias));
  const double penalty = op.real("mask_filter_value", -10000);
  if (op.optional_input(mask)) {
    const Value visible = visible_from_mask(op.index_input(mask), queries, keys.dim(2));
    const Value penalties = where(visible, 0, operand_like(widened(queries), penalty));
    scoring.bias = scoring.bias ? scoring.bias + penalties : penalties;
  }
  if (op.flag("unidirectional"))
    scoring.end_key = causal_ends(queries, keys.dim(2) - fresh.dim(2), keys.dim(2));
  return scoring;
}

/// The widths of the queries, the keys and the values, which make up `total`.
Shape projected_widths(Op& op, const Sym& total) {
  const Shape widths =
      op.has("qkv_hidden_sizes") ? to_shape(op.integers("qkv_hidden_sizes")) : Shape(3, total / 3);
  check_length("qkv_hidden_sizes", widths.size(), 3);
  const std::string why =
      fmt::format("can't split the weights' {} columns into {}", total, shape_text(widths));
  for (const Sym& width : widths) op.graph().require_le(1, width, why);
  op.graph().require_equal(widths[0] + widths[1] + widths[2], total, why);
  return widths;
}

/// The rotary embedding of GPT-NeoX, whose wavelengths are powers of 10,000.
Value rotate_by_position(Value x, const Sym& count, const Sym& first) {
  const auto real = [](Value integers) { return cast(integers, DType::F64); };
  const Value exponents =
      real(iota(x.graph(), {count / 2}, 0) * 2) / real(dim_value(x.graph(), count));
  const Value angles = real(query_positions(x, first)) / pow(10000, exponents);
  return rotate_heads(x, count, {cos(angles), sin(angles)});
}

/// Where Attention and QAttention have the inputs that they share, and those that only one has.
struct AttentionInputs {
  int mask;
  int past;
  std::optional<int> score_bias = {};
  std::optional<int> past_length = {};
};

/// `product` is that of the input and the weights.
Values attend_to_projection(Op& op, Value product, const AttentionInputs& inputs) {
  const Value weights = op.input(1);
  if (weights.rank() != 2) fail("the weights must be a matrix, but are {}", weights.type());
  const Value projected = plus_optional(op, 2, product, "the bias");
  Values heads;
  for (Sym start = 0; const Sym& width : projected_widths(op, weights.dim(1))) {
    heads.push_back(split_heads(slice(projected, -1, start, width), op.positive("num_heads")));
    start += width;
  }

  const Value past = op.held_input(inputs.past);
  if (past) {
    require_shape(past, {2, heads[1].dim(0), heads[1].dim(1), past.dim(3), heads[1].dim(3)},
                  "'past'");
  }
  std::optional<Sym> used;
  if (op.flag("past_present_share_buffer") && past) {
    if (!inputs.past_length) fail("'past_present_share_buffer' is not supported");
    used = past_sequence_length(op, *inputs.past_length);
  }
  const int64_t rotated = op.integer("rotary_embedding_dim", 0);
  if (op.flag("do_rotary")) {
    for (Value& x : std::span(heads).first(2)) {
      x = rotate_by_position(x, rotated == 0 ? x.dim(3) : rotated,
                             used.value_or(past ? past.dim(3) : 0));
    }
  }
  const History keys = extend(past ? at(past, 0, 0) : past, heads[1], used);
  const History values = extend(past ? at(past, 0, 1) : past, heads[2], used);

  const Scoring scoring =
      padded_scoring(op, heads[0], keys.all, heads[1], inputs.mask, inputs.score_bias);
  const Value y = merge_heads(attention(heads[0], keys.all, values.all, scoring));
  if (!op.wants_output(1)) return {y};
  return {y, concat({unsqueeze(keys.present, {0}), unsqueeze(values.present, {0})}, 0)};
}

Values projected_attention_op(Op& op) {
  return attend_to_projection(op, matmul(op.float_input(0), op.float_input(1)),
                              {.mask = 3, .past = 4, .score_bias = 5, .past_length = 6});
}

Values quantized_attention_op(Op& op) {
  const Value product = quantized_matmul(op.input(0), {op.float_input(3), op.optional_scalar(6)},
                                         op.input(1), {op.float_input(4), op.optional_input(7)});
  return attend_to_projection(op, cast(product, op.input(3).dtype()), {.mask = 5, .past = 8});
}

/// The queries, keys and values of a MultiHeadAttention. Each is [batch, sequence, width], but
/// keys and values that an earlier step has prepared are heads already.
Values unpacked_inputs(Op& op) {
  // Takes apart [batch, sequence, heads, count, head size].
  const auto unpack = [&](Value x, int count, std::string_view what) {
    if (x.rank() != 5) fail("{} must have 5 axes, but are {}", what, x.type());
    require_shape(x, {x.dim(0), x.dim(1), op.positive("num_heads"), count, x.dim(4)}, what);
    return transformed(sequence(0, count), [&](int which) {
      return reshape(at(x, 3, which), {x.dim(0), x.dim(1), x.dim(2) * x.dim(4)});
    });
  };
  const Value query = op.float_input(0);
  if (op.optional_input(2)) return {query, op.float_input(1), op.float_input(2)};
  if (!op.optional_input(1)) return unpack(query, 3, "packed queries, keys and values");
  return joined(Values{query}, unpack(op.float_input(1), 2, "packed keys and values"));
}

Values multi_head_attention_op(Op& op) {
  const Value bias = op.optional_input(3);
  const Sym count = op.positive("num_heads");
  const Values inputs = unpacked_inputs(op);
  const auto is_prepared = [&](int which) { return which > 0 && inputs[which].rank() == 4; };
  const Shape widths = transformed(sequence(0, 3), [&](int which) {
    return inputs[which].dim(-1) * (is_prepared(which) ? count : 1);
  });
  if (bias) require_shape(bias, {widths[0] + widths[1] + widths[2]}, "the bias");
  const Shape starts{0, widths[0], widths[0] + widths[1]};
  const Values heads = transformed(sequence(0, 3), [&](int which) {
    const Value x = inputs[which];
    if (is_prepared(which)) return x;
    return split_heads(bias ? x + slice(bias, 0, starts[which], widths[which]) : x, count);
  });

  if (op.optional_input(9))
    fail("the input 'cache_indirection', for beam search, is not supported");
  if (!op.optional_input(6) != !op.optional_input(7)) {
    fail("'past_key' and 'past_value' must be given together");
  }
  std::optional<Sym> used;
  if (op.optional_input(8)) used = past_sequence_length(op, 8);
  const History keys = extend(op.held_input(6), heads[1], used);
  const History values = extend(op.held_input(7), heads[2], used);

  const Scoring scoring = padded_scoring(op, heads[0], keys.all, heads[1], 4, 5);
  Values results{merge_heads(attention(heads[0], keys.all, values.all, scoring)), keys.present,
                 values.present};
  if (op.wants_output(3)) {
    results.push_back(cast(attention_scores(heads[0], keys.all, scoring).masked, heads[0].dtype()));
  }
  return results;
}

Value fused_rotary_embedding_op(Op& op) {
  const Value input = op.float_input(0);
  const Rotation tables = rotation_tables(op, 2, op.flag("interleaved"));
  const Sym count = 2 * tables.cosine.dim(1);
  if (op.real("scale", 1) != 1) fail("a 'scale' other than 1 is not supported");
  // It only lifts a check of the sequence's length.
  op.ignore({"is_packed_batching"});

  const int64_t heads = op.integer("num_heads", 0);
  const Value x =
      input.rank() == 4 ? input : split_heads(input, heads == 0 ? input.dim(-1) / count : heads);
  const int64_t given = op.integer("rotary_embedding_dim", 0);
  const Sym rotated = given == 0 ? x.dim(3) : given;
  op.graph().require_equal(
      count, rotated,
      fmt::format("'cos_cache' must have a column for each of {} pairs, but is {}", rotated / 2,
                  tables.cosine.type()));

  Value positions = op.index_input(1);
  // A lone number is the position of the first token.
  if (positions.rank() < 2) {
    positions = cast(op.optional_scalar(1), DType::I64) + iota(op.graph(), {x.dim(2)}, 0);
  }
  const Value y = rotate_heads(x, count, tables.at_positions(positions));
  return input.rank() == 4 ? y : merge_heads(y);
}

}  // namespace

Family fused_attention_operators() {
  return {
      {"com.microsoft.Attention", projected_attention_op},
      {"com.microsoft.GroupQueryAttention", group_query_attention_op,
       "A quantised cache is refused. A window counts the query's own token. A cache of fixed size "
       "can be updated in place. One that slides moves a row's window whenever that row is full."},
      {"com.microsoft.MultiHeadAttention", multi_head_attention_op,
       "`cache_indirection` is refused."},
      {"com.microsoft.QAttention", quantized_attention_op},
      {"com.microsoft.RotaryEmbedding", fused_rotary_embedding_op,
       "`scale` must be 1, and the tables must have just one column for each rotated pair."},
  };
}

}  // namespace ingot::onnx
