// Decoding has one block of queries for each head, which would leave most of a GPU idle. So each
// part of the keys gets a softmax of its own, and a last map joins those.
#include <cmath>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/attention/paged_attention.hpp"
#include "ops/attention/softmax_product.hpp"
#include "rewrite/attention/absorbed.hpp"
#include "rewrite/gpu/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

constexpr int64_t kQueriesInBlock = 64;
/// A part has whole steps of the kernel.
constexpr int64_t kKeysInStep = 64;
constexpr int64_t kFewestKeysInPart = 2 * kKeysInStep;
constexpr int64_t kMostPartsOfKeys = 16;

/// `partial` has the parts along its first axis.
Value join_parts(Value partial, ZeroWeights zeros, Value has_keys) {
  const int64_t parts = partial.dim(0).constant_term();
  const Sym columns = partial.dim(-1) - 2;
  Values operands;
  for (int64_t i = 0; i < parts; ++i) {
    const Value own = squeeze(slice(partial, 0, i, 1), {0});
    operands = joined(operands, Values{slice(own, -1, 0, columns), slice(own, -1, columns, 1),
                                       slice(own, -1, columns + 1, 1)});
  }
  return map(joined(operands, Values{has_keys}), [&](const Exprs& x) {
    Expr largest = x[1];
    for (int64_t i = 1; i < parts; ++i) largest = maximum(largest, x[3 * i + 1]);
    Expr sum = operand_like(largest, 0);
    Expr total = sum;
    for (int64_t i = 0; i < parts; ++i) {
      const Expr decay = exp(x[3 * i + 1] - largest);
      sum =
          fma(x[3 * i], zeros == ZeroWeights::IfNan ? where(is_nan(decay), 0, decay) : decay, sum);
      total = fma(x[3 * i + 2], decay, total);
    }
    const Expr divides = zeros == ZeroWeights::Never   ? x.back()
                         : zeros == ZeroWeights::IfNan ? greater(total, 0)
                                                       : not_equal(total, 0);
    return sum * where(divides, 1 / total, 0);
  });
}

/// A view, which is taken before the maps that lead to the scores. Since it repeats some elements,
/// those would otherwise be stored.
Value view_of_scores(Value x, const Shape& shape,
                     const std::function<Index(const Index&)>& source) {
  const Node& node = x.node();
  if (const auto* outer = node.as<prim::View>(); outer && !outer->fill && !outer->stored) {
    return view_of_scores(node.operands[0], shape, [&](const Index& i) {
      return substitute(outer->index, bind_all(index_variables(x.shape()), source(i)));
    });
  }
  if (!node.as<prim::Map>() || !absorbed_behind(x)) return view(x, shape, source);
  const Values operands =
      transformed(node.operands, [&](Value y) { return view_of_scores(y, shape, source); });
  return {&x.graph().add(node.primitive, operands), 0};
}

Value in_parts(const composites::SoftmaxProduct& attention, const Values& in, int64_t parts) {
  Graph& graph = in[0].graph();
  const Value scores = in[kScores];
  const Value values = in[kWeighedValues];
  const Sym& keys = scores.dim(-1);
  const Sym length = ceil_div(keys, parts * kKeysInStep) * kKeysInStep;
  const Shape shape =
      joined(Shape{parts}, part(scores.shape(), 0, scores.rank() - 1), Shape{length});
  const auto key = [&](const Index& i) { return i[0] * length + i.back(); };

  // A fill would keep the kernel from computing the scores itself.
  const Value repeated = view_of_scores(scores, shape, [&](const Index& i) {
    return joined(part(i, 1, i.size() - 1), Index{min(key(i), keys - 1)});
  });
  const Values operands{
      where(less(iota(graph, shape, key), dim_value(graph, keys)), repeated, -HUGE_VAL),
      view(
          values,
          joined(Shape{parts}, part(values.shape(), 0, values.rank() - 2),
                 Shape{length, values.dim(-1)}),
          [&](const Index& i) {
            return joined(part(i, 1, i.size() - 2), Index{i[0] * length + i.end()[-2], i.back()});
          },
          Scalar(values.dtype(), 0))};
  return join_parts(composites::SoftmaxProduct(attention.zeros, true).apply(operands),
                    attention.zeros, greater(dim_value(graph, keys), 0));
}

/// The count of parts follows from the heads alone, so a token's bits are the same in any batch.
/// A token's partial results then take about the same room in any model.
std::optional<Values> pages_in_parts(const composites::PagedAttention& whole, const Values& in,
                                     int enough_heads) {
  const Value queries = in[kPagedQueries];
  const int64_t heads = std::max<int64_t>(estimate(queries.dim(1) * queries.dim(2)), 1);
  const int parts =
      std::min({enough_heads / heads, (whole.window - 1) / kPagedChunk + 1, kMostPartsOfKeys});
  if (whole.parts > 1 || parts < 2) return std::nullopt;
  return Values{join_parts(paged_attention({whole.scale, whole.window, parts}, in),
                           ZeroWeights::Never,
                           constant(queries.graph(), Scalar(DType::Bool, true)))};
}

}  // namespace

std::unique_ptr<Graph> split_keys(const Graph& graph, int enough_heads) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    if (const auto* paged = node.as<composites::PagedAttention>(); paged && !node.is_fixed)
      return pages_in_parts(*paged, in, enough_heads);
    const auto* attention = node.as<composites::SoftmaxProduct>();
    if (!attention || attention->is_partial || in.size() > kFirstKey) return std::nullopt;
    const Shape& shape = in[kScores].shape();
    const size_t batch_rank = in[kWeighedValues].rank() - 2;
    if (!provably_le(product(part(shape, batch_rank, shape.size() - 1)), kQueriesInBlock))
      return std::nullopt;
    const int64_t heads = std::max<int64_t>(estimate(product(part(shape, 0, batch_rank))), 1);
    const int64_t parts = std::min(
        {enough_heads / heads, range(shape.back()).high / kFewestKeysInPart, kMostPartsOfKeys});
    // Fewer wouldn't repay the kernel that joins them.
    return parts < 4 ? std::nullopt : std::optional(Values{in_parts(*attention, in, parts)});
  });
}

}  // namespace ingot
