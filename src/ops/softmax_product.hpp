// The second half of attention, which a schedule takes whole, along with the first.
#pragma once

#include "graph/composite.hpp"

namespace ingot {

/// out[b..., m..., n] = sum over k of softmax(scores)[b..., m..., k] * values[b..., k, n]. The last
/// m counts the queries, and k the keys. With `nan_is_zero`, a weight that is NaN counts as 0.
Value softmax_product(Value scores, Value values, bool nan_is_zero);

namespace composites {

struct SoftmaxProduct final : Composite {
  explicit SoftmaxProduct(bool nan_is_zero)
      : Composite(nan_is_zero ? "softmax_product(NaN is 0)" : "softmax_product", Lowering::Whole),
        nan_is_zero(nan_is_zero) {}

  bool nan_is_zero;
};

}  // namespace composites

/// Whether a contraction, read at `index`, multiplies a vector that depends on no key by one that
/// depends on no query.
bool pairs_queries_with_keys(const Node& contraction, const Index& index, const Sym& query,
                             const Sym& key);

}  // namespace ingot
