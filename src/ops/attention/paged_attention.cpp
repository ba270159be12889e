#include "ops/attention/paged_attention.hpp"

#include <cmath>

#include "graph/builder.hpp"
#include "ops/attention/softmax_product.hpp"

namespace ingot {

Value paged_attention(const composites::PagedAttention& attention, const Values& operands) {
  Graph& graph = operands[0].graph();
  invariant(operands[kPagedQueries].dim(3) % kPagedHeadUnit == 0, "heads are padded");
  graph.require_le(1, operands[kPageList].dim(0), "the list of pages is empty");
  graph.require_le(1, operands[kKeyPages].dim(0), "the cache has no pages");
  return composite(attention, operands, [&](const Values& in) {
    const Value queries = in[kPagedQueries];
    const auto below = [](Value x, const Sym& end) {
      return maximum(minimum(cast(x, DType::I64), dim_value(x.graph(), end - 1)), 0);
    };
    const Sym length = in[kPageList].dim(0) * kPageTokens;
    const Value key = iota(queries.graph(), {length}, 0);
    const Value entry = cast(unsqueeze(in[kListStarts], {1}), DType::I64) + key / kPageTokens;
    const Value page =
        below(take(in[kPageList], below(entry, in[kPageList].dim(0)), 0), in[kKeyPages].dim(0));
    const Value own = unsqueeze(below(in[kTokenPositions], length), {1});
    const Value first = maximum(own - (attention.window - 1), 0);
    Value visible = less_equal(first, key) & less_equal(key, own);
    if (attention.parts > 1) {
      const Value part = (key - first) / kPagedChunk % attention.parts;
      visible = visible & equal(part, iota(queries.graph(), {attention.parts, 1, 1}, 0));
    }

    const Shape shape{queries.dim(0), queries.dim(1), length, queries.dim(3)};
    const auto gathered = [&](Value pages) {
      return cast(gather(pages, shape,
                         [&](const Index& i) {
                           return std::vector<GatherIndex>{unsqueeze(page, {1, 3}), i[1],
                                                           i[2] % kPageTokens, i[3]};
                         }),
                  DType::F32);
    };
    const Value keys = move_axis(gathered(move_axis(in[kKeyPages], 2, 3)), 2, 3);
    const Value scores = where(unsqueeze(visible, {-3, -2}),
                               contract(queries * attention.scale, keys, 2, 1), -HUGE_VAL);
    // What lies past a sequence's end may be anything.
    const Value values = where(unsqueeze(visible, {-3, -1}), gathered(in[kValuePages]), 0);
    return Values{composites::SoftmaxProduct(ZeroWeights::Never, attention.parts > 1)
                      .apply({scores, values})};
  })[0];
}

}  // namespace ingot
