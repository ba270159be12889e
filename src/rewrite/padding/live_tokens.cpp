#include "rewrite/padding/live_tokens.hpp"

#include <cmath>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/compact.hpp"

namespace ingot::padding {
namespace {

Value any(Value flags, const Axes& axes) { return reduce(flags, ScalarOp::Or, axes); }

/// From flags [sequences or their heads, others..., last] to [sequences, last]: whether any is set.
Value in_any_head(Value flags, const Tokens& tokens) {
  const Value rows = any(flags, sequence(1, flags.rank() - 1));
  if (rows.dim(0) == 1 || rows.dim(0) == tokens.sequences) return rows;
  const Sym heads = estimate(rows.dim(0)) / estimate(tokens.sequences);
  return any(reshape(rows, {tokens.sequences, heads, rows.dim(1)}), {1});
}

/// For each sequence, whether the model weighs even hidden keys for a query that matters. It does
/// so for a query that sees none. If that gives NaN, every query matters, as 0 times NaN is NaN.
Value weighs_hidden_keys(const MaskedAttention& attention, Value needed, const Tokens& tokens) {
  const ScoreBounds& bounds = attention.bounds;
  const Value is_blind = in_any_head(~any(bounds.is_visible(), {-1}), tokens);
  if (!attention.skips_queries) return any(is_blind, {1});
  const Value matters = any(is_blind & needed, {1});
  if (attention.node->as<composites::SoftmaxProduct>()->zeros != ZeroWeights::Never) return matters;
  const Value is_finite = greater(bounds.one, -HUGE_VAL) & greater(bounds.other, -HUGE_VAL);
  return matters | any(in_any_head(~any(is_finite, {-1}), tokens), {1});
}

/// For each sequence, whether it holds a number that a mask might not keep from the other tokens.
Value has_outliers(Value entry) {
  const Value flags = map(compact(entry), [](Expr x) {
    return ~less_equal(abs(cast(x, DType::F32)), kLargestElementInRange);
  });
  return any(any(flags, sequence(2, flags.rank())), {1});
}

/// Layers share their masks, so most of the flags are the same value.
Value either(const Values& flags) {
  Values seen{flags[0]};
  Value found = flags[0];
  for (const Value& x : flags) {
    if (!contains(seen, x)) found = found | seen.emplace_back(x);
  }
  return found;
}

}  // namespace

Value live_tokens(const Demand& demand) {
  const Tokens& tokens = demand.tokens;
  const Value needed =
      either(joined(demand.used, transformed(demand.attentions, [&](const MaskedAttention& x) {
                      return in_any_head(~x.bounds.is_hidden(), tokens);
                    })));
  const Value is_whole = either(joined(
      transformed(demand.attentions,
                  [&](const MaskedAttention& x) { return weighs_hidden_keys(x, needed, tokens); }),
      transformed(demand.entries, has_outliers)));
  const Value is_first = equal(iota(needed.graph(), {tokens.length}, 0), 0);
  return broadcast_to(needed | unsqueeze(is_whole, {1}) | is_first,
                      {tokens.sequences, tokens.length});
}

}  // namespace ingot::padding
