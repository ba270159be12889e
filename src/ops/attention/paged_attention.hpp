// Causal attention for tokens of many sequences at once, whose keys and values lie in the pages of
// one KV cache. A token's result has the same bits whichever others are computed with it.
#pragma once

#include "graph/composite.hpp"

namespace ingot {

/// The positions in a page.
inline constexpr int kPageTokens = 32;
/// A head's size is a multiple of this.
inline constexpr int kPagedHeadUnit = 16;

/// The keys that a query sees are dealt to the parts of an attention in chunks of so many.
inline constexpr int kPagedChunk = 256;

/// The operands' positions.
enum PagedOperand : uint8_t {
  /// float32 [tokens, heads of keys, heads that share each, head size].
  kPagedQueries,
  /// Floats [pages, heads of keys, head size, kPageTokens], so a page is a panel of a matmul.
  kKeyPages,
  /// Floats [pages, heads of keys, kPageTokens, head size].
  kValuePages,
  /// int32: the pages of one sequence after another.
  kPageList,
  /// int32 [tokens]: where each token's sequence starts in that list, and its position there.
  kListStarts,
  kTokenPositions,
};

namespace composites {

struct PagedAttention final : Composite {
  PagedAttention(float scale, int64_t window, int parts = 1)
      : Composite(
            fmt::format("paged_attention(scale {}, window {}, parts {})", scale, window, parts),
            Lowering::Whole),
        scale(scale),
        window(window),
        parts(parts) {}

  float scale;
  /// A token sees only so many positions, of which its own is the last.
  int64_t window;
  /// If there are several, the result has a first axis for them, and each is that of a partial
  /// SoftmaxProduct. Only GPUs have a schedule for that.
  int parts;
};

}  // namespace composites

/// In one part, it has the queries' type. An index outside the list or the cache stands for the
/// nearest inside, and a position for the nearest that the list could hold.
Value paged_attention(const composites::PagedAttention& attention, const Values& operands);

}  // namespace ingot
