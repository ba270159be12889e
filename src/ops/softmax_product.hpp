// The second half of attention, which a schedule takes whole, along with the first.
#pragma once

#include "graph/graph.hpp"

namespace ingot {

/// out[b..., m..., n] = sum over k of softmax(scores)[b..., m..., k] * values[b..., k, n]. The last
/// m counts the queries, and k the keys. With `nan_is_zero`, a weight that is NaN counts as 0.
Value softmax_product(Value scores, Value values, bool nan_is_zero);

bool is_softmax_product(const Node& node);
bool takes_nan_as_zero(const Node& softmax_product);

/// Whether a contraction, read at `index`, multiplies a vector that depends on no key by one that
/// depends on no query.
bool pairs_queries_with_keys(const Node& contraction, const Index& index, const Sym& query,
                             const Sym& key);

}  // namespace ingot
