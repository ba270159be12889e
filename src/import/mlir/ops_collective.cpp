// Operations across processes. A process's rank is its replica times the count of partitions, plus
// its partition. A module that gives neither count has one kind of process, named by its rank.
#include "base/limits.hpp"
#include "import/mlir/operators.hpp"
#include "ops/collectives.hpp"

namespace ingot::mlir {
namespace {

struct ProcessGrid {
  int64_t replicas;
  int64_t partitions;

  int64_t size() const { return replicas * partitions; }
};

std::optional<ProcessGrid> grid_of(const Op& op) {
  const Module& module = op.scope().context().module;
  if (module.replicas == 0 && module.partitions == 0) return std::nullopt;
  return ProcessGrid{std::max<int64_t>(module.replicas, 1),
                     std::max<int64_t>(module.partitions, 1)};
}

/// The ranks of groups that name only replicas or only partitions.
ProcessGroups spread_over(const ProcessGrid& grid, const Op& op, const ProcessGroups& groups) {
  const Attribute* channel = op.syntax().find("handle");
  const bool has_channel = channel && op.integers(*channel) > std::vector<int64_t>{0};
  const bool names_partitions = has_channel && op.syntax().name == "stablehlo.all_to_all";
  const int64_t named = groups.size() * groups[0].size();
  if (op.syntax().find("use_global_device_ids") || grid.size() > kMaxProcesses ||
      named != (names_partitions ? grid.partitions : grid.replicas)) {
    fail("its replica_groups list {} processes, which doesn't fit {} replicas of {} partitions",
         named, grid.replicas, grid.partitions);
  }
  ProcessGroups spread;
  for (const std::vector<int64_t>& group : groups) {
    for (int64_t other = 0; other < grid.size() / named; ++other) {
      // Over a channel, a group of replicas takes in all their partitions.
      if (other == 0 || !has_channel || names_partitions) spread.emplace_back();
      for (const int64_t id : group)
        spread.back().push_back(names_partitions ? other * grid.partitions + id
                                                 : id * grid.partitions + other);
    }
  }
  return spread;
}

ProcessGroups groups_of(const Op& op) {
  const Attribute& given = op.attribute("replica_groups");
  const std::vector<int64_t> ids = op.integers(given);
  if (!given.type || given.type->shape.size() != 2 || ids.empty() || given.type->shape[1] < 1)
    fail("its replica_groups must be a matrix that lists the processes");
  ProcessGroups groups;
  for (size_t first = 0; first < ids.size(); first += given.type->shape[1])
    groups.push_back(part(ids, first, first + given.type->shape[1]));
  const std::optional<ProcessGrid> grid = grid_of(op);
  return !grid || ids.size() == grid->size() ? groups : spread_over(*grid, op, groups);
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

Item process_id_op(Op& op) {
  const std::optional<ProcessGrid> grid = grid_of(op);
  if (!grid) return cast(own_rank(op.graph()), DType::U32);
  if (grid->size() == 1) return constant(op.graph(), Scalar(DType::U32, 0));
  const Value rank = own_rank(op.graph());
  require_true(
      less(rank, grid->size()),
      fmt::format("the module is for {0} processes; start it with mpirun -n {0}", grid->size()));
  const Value replica = rank / grid->partitions;
  return cast(
      op.syntax().name == "stablehlo.replica_id" ? replica : rank - replica * grid->partitions,
      DType::U32);
}

}  // namespace

Family collective_operators() {
  return {
      {"stablehlo.all_gather", all_gather_op},         {"stablehlo.all_reduce", all_reduce_op},
      {"stablehlo.all_to_all", all_to_all_op},         {"stablehlo.partition_id", process_id_op},
      {"stablehlo.reduce_scatter", reduce_scatter_op}, {"stablehlo.replica_id", process_id_op}};
}

}  // namespace ingot::mlir
