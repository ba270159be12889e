// Sorts, which are all stable.
#include "import/mlir/operators.hpp"

namespace ingot::mlir {
namespace {

/// The first `count` elements of each input.
Items sorted(const Op& op, const Items& inputs, int axis, const Sym& count, const Region& region) {
  // The region takes two elements of the first input, then two of the second, and so on.
  Items pairs;
  std::vector<std::pair<int, bool>> roles;
  for (const Item& x : inputs) {
    pairs = joined(pairs, Items{x, x});
    const std::vector<int> own =
        sequence(roles.size() / 2, roles.size() / 2 + leaves_of({x}).size());
    for (const bool is_second : {false, true})
      roles = joined(roles, transformed(own, [&](int k) { return std::pair(k, is_second); }));
  }
  const ScalarRegion before = op.scalar_region(region, pairs, nullptr);

  // Only the parts that it looks at need to move while the sort runs.
  const Values parts = leaves_of(inputs);
  std::vector<int> keys{0};
  for (int parameter = 0; const auto& [k, is_second] : roles) {
    if (before.uses(0, parameter++) && !contains(keys, k)) keys.push_back(k);
  }
  const Value order =
      sort_order(picked(parts, keys), axis, count, [&](const Exprs& a, const Exprs& b) {
        return before(transformed(roles, [&](const auto& role) {
          const size_t key = std::ranges::find(keys, role.first) - keys.begin();
          return key < keys.size() ? (role.second ? b : a)[key]
                                   : a[0].literal({parts[role.first].dtype(), 0});
        }))[0];
      });
  return with_leaves(inputs, transformed(parts, [&](Value x) { return in_order(x, order, axis); }));
}

Items sort_op(Op& op) {
  const Items inputs = op.alike(0, op.count());
  const int axis = op.axis("dimension", inputs[0].rank(), -1);
  return sorted(op, inputs, axis, inputs[0].shape()[axis], op.region(0));
}

/// It is exact, as XLA's is on a CPU. The inputs are followed by as many initial values.
Items approximate_top_k_op(Op& op) {
  for (const char* hint : {"recall_target", "reduction_input_size_override", "aggregate_to_topk",
                           "is_fallback", "top_k"})
    op.find(hint);
  const Items inputs = op.alike(0, op.syntax().result_types.size());
  if (inputs.empty()) fail("it declares no result");
  const int rank = inputs[0].rank();
  const int axis = op.axis("reduction_dim", rank);
  // Without aggregate_to_topk, only the result's shape tells how many it gives.
  const std::vector<int64_t>& declared = op.result_type().shape;
  check_count("axes of its result", declared.size(), rank);
  const Sym count =
      declared[axis] >= 0 ? declared[axis] : op.sizes_of(op.count_without_shapes(), rank)[axis];
  op.graph().require_le(count, inputs[0].shape()[axis], "k must not exceed the axis's size");
  const Attribute& called = op.attribute("called_computations");
  check_count("called_computations", called.items.size(), 1);
  return sorted(op, inputs, axis, count, op.scope().context().function(called.items[0].text).body);
}

Items top_k_op(Op& op) {
  const Value x = op.real(0);
  const Sym count = op.count() > 1 ? op.sizes_of(1, 1)[0] : op.integer("k");
  op.graph().require_le(0, count, "k must not be negative");
  const Value keys = is_float(x.dtype())        ? map(x, total_order)
                     : x.dtype() == DType::Bool ? cast(x, DType::U8)
                                                : x;
  const Value order = argsort(keys, -1, count, op.integer("largest", 1) != 0);
  return {in_order(x, order, x.rank() - 1), cast(order, DType::I32)};
}

}  // namespace

Value in_order(Value x, Value order, int axis) {
  return gather(x, order.shape(), [&](const Index& i) {
    std::vector<GatherIndex> source(i.begin(), i.end());
    source[axis] = order;
    return source;
  });
}

Family sort_operators() {
  return {{"@ApproxTopK", approximate_top_k_op},
          {"@mhlo.topk", top_k_op},
          {"@stablehlo.dynamic_approx_top_k", approximate_top_k_op},
          {"@stablehlo.dynamic_top_k", top_k_op},
          {"chlo.top_k", top_k_op},
          {"stablehlo.sort", sort_op}};
}

}  // namespace ingot::mlir
