#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/compact.hpp"
#include "rewrite/attention/absorbed.hpp"
#include "rewrite/gpu/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/widening.hpp"

namespace ingot {
namespace {

/// With fewer of either, the check takes longer than what it lets a kernel skip.
constexpr int64_t kFewestKeysToSkip = 256;
constexpr int64_t kFewestQueriesToSkip = 65;

/// One bool for all their elements. Those of one shape are read in one pass.
Value has_outlier(Values pending) {
  Value found;
  while (!pending.empty()) {
    const Shape shape = pending[0].shape();
    const auto rest =
        std::ranges::stable_partition(pending, [&](Value x) { return x.shape() == shape; });
    const Value outliers = map(Values(pending.begin(), rest.begin()), [](const Exprs& all) {
      Expr largest = abs(cast(all[0], DType::F32));
      for (const Expr& x : part(all, 1)) largest = maximum(largest, abs(cast(x, DType::F32)));
      return ~less_equal(largest, kLargestElementInRange);
    });
    const Value any = reduce(outliers, ScalarOp::Or, sequence(0, shape.size()));
    found = found ? found | any : any;
    pending.erase(pending.begin(), rest.begin());
  }
  return found;
}

std::optional<Values> guard(Graph& target, const Node& node, const Values& in) {
  const auto* attention = node.as<composites::SoftmaxProduct>();
  if (!attention || in.size() <= kFirstKey) return std::nullopt;
  const Sym& keys = in[kScores].dim(-1);
  const Node* absorbed = absorbed_behind(in[kScores]);
  const Shape queries =
      part(in[kScores].shape(), in[kWeighedValues].rank() - 2, in[kScores].rank() - 1);
  if (!absorbed || provably_lt(keys, kFewestKeysToSkip) ||
      provably_lt(product(queries), kFewestQueriesToSkip))
    return Values{attention->apply(part(in, 0, kFirstKey))};

  const Values operands{
      absorbed->operands[0],
      move_axis(absorbed->operands[1], absorbed->as<prim::Contract>()->batch_rank, -1),
      in[kWeighedValues]};
  const Value takes_all =
      has_outlier(transformed(operands, [](Value x) { return compact(before_widening(x)); }));
  return Values{
      attention->apply({in[kScores], in[kWeighedValues], where(takes_all, 0, in[kFirstKey]),
                        where(takes_all, cast(dim_value(target, keys), DType::I32), in[kEndKey])})};
}

}  // namespace

std::unique_ptr<Graph> guard_key_ranges(const Graph& graph) { return rebuild(graph, guard); }

}  // namespace ingot
