// Operations across processes. A job is a list of replicas or one of partitions, but not both, so
// every kind of group names its processes by their ranks.
#include "graph/collectives.hpp"
#include "import/mlir/operators.hpp"

namespace ingot::mlir {
namespace {

ProcessGroups groups_of(const Op& op) {
  const Attribute& given = op.attribute("replica_groups");
  const std::vector<int64_t> ranks = op.integers(given);
  if (!given.type || given.type->shape.size() != 2 || ranks.empty() || given.type->shape[1] < 1)
    fail("its replica_groups must be a matrix that lists the processes");
  ProcessGroups groups;
  for (size_t first = 0; first < ranks.size(); first += given.type->shape[1])
    groups.push_back(part(ranks, first, first + given.type->shape[1]));
  return groups;
}

Items each_operand(const Op& op, const std::function<Item(const Item&, int position)>& change) {
  return transformed(sequence(0, op.count()), [&](int i) { return change(op.input(i), i); });
}

/// In the order of the group, so that all its processes get the same bits.
Item combine_rows(const Op& op, const Item& stack, int position) {
  const Item wide = convert(stack, op.result_type(position).element);
  const auto row = [&](int64_t p) {
    return each(wide, [&](Value x) { return squeeze(slice(x, 0, p, 1), {0}); });
  };
  Items total{row(0)};
  const ScalarRegion combine = op.scalar_region(0, joined(total, total), &total);
  for (int64_t p = 1; p < stack.shape()[0].constant_term(); ++p)
    total = with_leaves(total, combine.map(leaves_of({total[0], row(p)})));
  return total[0];
}

Items all_gather_op(Op& op) {
  return each_operand(op, [&](const Item& x, int) {
    const int axis = op.axis("all_gather_dim", x.rank());
    return each(x, [&](Value y) { return unstack_along(stack_of_all(y, groups_of(op)), axis); });
  });
}

Items all_reduce_op(Op& op) {
  return each_operand(op, [&](const Item& x, int position) {
    return combine_rows(op, each(x, [&](Value y) { return stack_of_all(y, groups_of(op)); }),
                        position);
  });
}

Item parts_of(const Op& op, const Item& x, const char* axis) {
  return each(x,
              [&](Value y) { return stack_of_parts(y, op.axis(axis, x.rank()), groups_of(op)); });
}

Item reduce_scatter_op(Op& op) {
  return combine_rows(op, parts_of(op, op.input(0), "scatter_dimension"), 0);
}

Items all_to_all_op(Op& op) {
  return each_operand(op, [&](const Item& x, int) {
    const int axis = op.axis("concat_dimension", x.rank());
    return each(parts_of(op, x, "split_dimension"),
                [&](Value y) { return unstack_along(y, axis); });
  });
}

/// Whether any operation in it has groups of more than one process in all.
bool has_several_processes(const Region& region) {
  return std::ranges::any_of(region.operations, [](const Operation& x) {
    const Attribute* groups = x.find("replica_groups");
    return (groups && groups->type && groups->type->shape != std::vector<int64_t>{1, 1}) ||
           std::ranges::any_of(x.regions, has_several_processes);
  });
}

/// A module that exchanges nothing needs no MPI.
Item rank_op(Op& op) {
  const bool is_alone = std::ranges::none_of(op.scope().context().module.functions,
                                             has_several_processes, &Function::body);
  return is_alone ? constant(op.graph(), Scalar(DType::U32, 0))
                  : cast(own_rank(op.graph()), DType::U32);
}

}  // namespace

Family collective_operators() {
  return {{"stablehlo.all_gather", all_gather_op},         {"stablehlo.all_reduce", all_reduce_op},
          {"stablehlo.all_to_all", all_to_all_op},         {"stablehlo.partition_id", rank_op},
          {"stablehlo.reduce_scatter", reduce_scatter_op}, {"stablehlo.replica_id", rank_op}};
}

}  // namespace ingot::mlir
