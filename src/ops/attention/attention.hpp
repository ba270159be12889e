// Scaled dot-product attention. Tensors are [batch, heads, sequence, head size], and scores are
// [batch, heads, queries, keys]. Runs of neighbouring query heads may share a head of keys.
#pragma once

#include <optional>

#include "graph/composite.hpp"

namespace ingot {

/// What happens to the scores before their softmax, in this order. Any Value may be null.
struct Scoring {
  /// By default, 1 / sqrt(head size).
  std::optional<double> scale = std::nullopt;
  /// If positive, a tanh keeps the scores within this bound.
  double cap = 0;
  /// Added to the scores, to which it broadcasts.
  Value bias = {};
  /// Whether a query sees a key. It broadcasts to the scores.
  Value visible = {};
  /// A query sees only the keys from `first_key` up to `end_key`, which covers causal masks,
  /// windows and padding. They are int64, and broadcast to [batch, heads, queries, 1].
  Value first_key = {};
  Value end_key = {};
  /// For each head, one more score, which takes a share of the softmax but has no value.
  Value sinks = {};
};

namespace composites {

/// Its operands are the queries, the keys, the values, and then the parts of the Scoring that are
/// given.
struct Attention final : Composite {
  explicit Attention(const std::vector<std::string_view>& parts)
      : Composite(fmt::format("attention({})", fmt::join(parts, ", "))) {}
};

}  // namespace composites

Value attention(Value queries, Value keys, Value values, const Scoring& scoring);

/// The steps of its decomposition, for a caller that shows or changes them. They are never
/// narrower than float32.
struct Scores {
  Value scaled;
  Value capped;
  Value masked;
  Value weights;
};
Scores attention_scores(Value queries, Value keys, const Scoring& scoring);
Value weigh_values(Value weights, Value values);

}  // namespace ingot
