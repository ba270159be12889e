// The second half of attention, which a schedule takes whole, along with the first.
#pragma once

#include "graph/composite.hpp"

namespace ingot {

/// The kernel keeps a block of vectors of this size in the cache.
inline constexpr int64_t kLargestHead = 512;
/// The maps and views that may lie between the product of queries and keys and the softmax.
inline constexpr int kMostStepsToScores = 10;

/// For each query, as int32: the keys before `first`, and those from `end` on, have a weight of
/// exactly 0. That holds as long as no element of the queries and keys is larger in magnitude than
/// kLargestElementInRange. A schedule may then skip those keys, if their values are finite. A
/// CPU's checks all that itself. For a GPU, a rewrite widens the ranges where it doesn't hold. A
/// query whose result nothing reads may have an empty range.
struct KeyRange {
  Value first;
  Value end;
};
inline constexpr double kLargestElementInRange = 0x1p24;
inline constexpr double kLargestProductInRange =
    2 * kLargestHead * kLargestElementInRange * kLargestElementInRange;

/// The operands' positions. The last two may be missing.
enum SoftmaxProductOperand : uint8_t { kScores, kWeighedValues, kFirstKey, kEndKey };

/// Where the weights of a softmax are 0 instead of NaN.
enum class ZeroWeights : uint8_t {
  Never,
  /// In a row whose scores are all minus infinity.
  IfAllHidden,
  IfNan,
};

/// A softmax that gives zeros for a row that is all minus infinity.
Value safe_softmax(Value x, int axis);

/// out[b..., m..., n] = sum over k of softmax(scores)[b..., m..., k] * values[b..., k, n]. The last
/// m counts the queries, and k the keys. The values may be narrower than the scores.
Value softmax_product(Value scores, Value values, ZeroWeights zeros, const KeyRange& keys = {});

namespace composites {

struct SafeSoftmax final : Composite {
  explicit SafeSoftmax(int axis)
      : Composite(fmt::format("safe_softmax(axis {})", axis)), axis(axis) {}

  int axis;
};

struct SoftmaxProduct final : Sliceable {
  explicit SoftmaxProduct(ZeroWeights zeros, bool is_partial = false);

  Axes result_axes(const Node& call, int operand) const override;
  Value apply(const Values& operands) const override;

  ZeroWeights zeros;
  /// The keys are only some of the softmax's. The weights are then exp(score - largest), which
  /// nothing divides, and two more columns hold that largest score and the total of the weights.
  bool is_partial;
};

}  // namespace composites

/// Whether a contraction, read at `index`, multiplies a vector that depends on no key by one that
/// depends on no query.
bool pairs_queries_with_keys(const Node& contraction, const Index& index, const Sym& query,
                             const Sym& key);

}  // namespace ingot
