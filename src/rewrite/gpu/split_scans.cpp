// Each part of a long row is scanned alone, and then combined with all that comes before it, which
// a scan of the parts' totals gives.
#include "graph/call_function.hpp"
#include "rewrite/gpu/long_rows.hpp"
#include "rewrite/gpu/passes.hpp"
#include "rewrite/rebuild.hpp"

namespace ingot {
namespace {

/// A full block, with eight for each thread.
constexpr int64_t kScannedInPart = 2048;
/// Fewer parts wouldn't repay two more kernels.
constexpr int64_t kLongestWholeScan = 8 * kScannedInPart;

/// A part's product may overflow where the row's has long been 0, and would then make that NaN.
bool multiplies_floats(const ScalarFunction& combiner) {
  return std::ranges::any_of(combiner.steps, [](const ScalarFunction::Step& step) {
    return step.op == ScalarOp::Mul && is_float(step.dtype());
  });
}

Value scan_in_parts(const prim::Scan& scan, Value x) {
  const auto scanned = [&](Value y) { return Value(&y.graph().add(scan, {y}), 0); };
  const Value within = scanned(in_parts_of(kScannedInPart, x, scan.identity[0]));
  // Each part gets the total of the one before it.
  const Value totals = view(
      within, rows_of(within),
      [](Index i) {
        i.back() += -1;
        return joined(i, Index{kScannedInPart - 1});
      },
      scan.identity[0]);
  const Value before =
      estimate(totals.dim(-1)) > kLongestWholeScan ? scan_in_parts(scan, totals) : scanned(totals);
  const auto in_row = [&](Value y) {
    return end_to_end(broadcast_to(y, within.shape()), x.dim(-1));
  };
  return map({in_row(unsqueeze(before, {-1})), in_row(within)},
             [&](const Exprs& both) { return call_function(scan.combiner, both)[0]; });
}

}  // namespace

std::unique_ptr<Graph> split_scans(const Graph& graph, int enough_blocks) {
  return rebuild(graph, [&](Graph&, const Node& node, const Values& in) -> std::optional<Values> {
    const auto* scan = node.as<prim::Scan>();
    if (!scan || node.is_fixed || multiplies_floats(scan->combiner) ||
        !are_few_and_long(product(rows_of(in[0])), in[0].dim(-1), enough_blocks, kLongestWholeScan))
      return std::nullopt;
    return Values{scan_in_parts(*scan, in[0])};
  });
}

}  // namespace ingot
