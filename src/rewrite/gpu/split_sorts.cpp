// Blocks sort the parts of a long row, and a loop merges those in pairs. Of each part, only as many
// go on as the result has.
#include "base/limits.hpp"
#include "graph/call_function.hpp"
#include "graph/control.hpp"
#include "ops/merge_runs.hpp"
#include "rewrite/gpu/long_rows.hpp"
#include "rewrite/gpu/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

/// A part's keys and positions fit in a block's shared memory.
constexpr int64_t kSortedInPart = 1024;
constexpr int64_t kLongestWholeSort = 4 * kSortedInPart;

/// The logarithm to base 2, rounded up.
Sym rounds_to_merge(const Sym& runs) {
  Sym rounds;
  for (int64_t merged = 1; merged < std::min<int64_t>(range(runs).high, kMaxDim); merged *= 2)
    rounds += min(max(runs - merged, 0), 1);
  return rounds;
}

/// The positions in the row of the first `count` of each part. What fills the last part goes last.
Value sort_parts(const ScalarFunction& before, const Values& keys, const Sym& count) {
  Graph& graph = keys[0].graph();
  const Value end = dim_value(graph, keys[0].dim(-1));
  const Values parts =
      transformed(keys, [](Value x) { return in_parts_of(kSortedInPart, x, {x.dtype(), 0}); });
  const Value first = iota(graph, {parts[0].dim(-2), 1}, 0) * kSortedInPart;
  const Value is_real = less(first + iota(graph, {kSortedInPart}, 0), end);
  const Value order =
      sort_order(joined(Values{is_real}, parts), -1, count, [&](const Exprs& a, const Exprs& b) {
        return a[0] & (~b[0] | call_function(before, joined(part(a, 1), part(b, 1)))[0]);
      });
  // A comparison that is no order may let the fill through.
  return minimum(first + order, end - 1);
}

Value sort_in_parts(const prim::Sort& sort, const Values& keys) {
  const Sym& length = keys[0].dim(-1);
  const Sym kept = min(max(sort.count, 1), kSortedInPart);
  const Sym candidates = length / kSortedInPart * kept + min(length % kSortedInPart, kept);
  const Value runs = end_to_end(sort_parts(sort.before, keys, kept), candidates);
  const auto merge = [&](Body& body, const Sym& round, const Values& now) {
    const Value run_length = dim_value(body.graph(), kept) << dim_value(body.graph(), round);
    return Values{merge_runs(now[0], run_length, body.capture(keys), sort.before)};
  };
  const Sym rounds = rounds_to_merge(ceil_div(length, kSortedInPart));
  return slice(repeat(runs.graph(), rounds, {runs}, merge)[0], -1, 0, sort.count);
}

}  // namespace

std::unique_ptr<Graph> split_sorts(const Graph& graph, int enough_blocks) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* sort = node.as<prim::Sort>();
    if (!sort || node.is_fixed ||
        !are_few_and_long(product(rows_of(in[0])), in[0].dim(-1), enough_blocks, kLongestWholeSort))
      return std::nullopt;
    return Values{sort_in_parts(*sort, in)};
  });
}

}  // namespace ingot
