#include "ops/merge_runs.hpp"

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/call_function.hpp"

namespace ingot {
namespace {

Value take_in_rows(Value x, Value positions) {
  return gather(x, positions.shape(), [&](const Index& i) {
    return joined(std::vector<GatherIndex>(i.begin(), i.end() - 1), Values{positions});
  });
}

}  // namespace

Value merge_runs(Value positions, Value run_length, const Values& keys,
                 const ScalarFunction& before) {
  using composites::MergeRuns;
  const Values operands = joined(Values{positions, run_length}, keys);
  return composite(MergeRuns(before), operands, [&](const Values& in) {
    const Value own = in[MergeRuns::kPositions];
    Values by{iota(own.graph(), {own.dim(-1)}, 0) / (2 * in[MergeRuns::kRunLength])};
    for (const Value key : part(in, MergeRuns::kFirstKey)) by.push_back(take_in_rows(key, own));
    const Value order = sort_order(by, -1, own.dim(-1), [&](const Exprs& a, const Exprs& b) {
      return where(equal(a[0], b[0]), call_function(before, joined(part(a, 1), part(b, 1)))[0],
                   less(a[0], b[0]));
    });
    return Values{take_in_rows(own, order)};
  })[0];
}

}  // namespace ingot
