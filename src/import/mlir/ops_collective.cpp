// Operations across processes. A process's rank is its replica times the count of partitions, plus
// its partition. A module that gives neither count has one kind of process, named by its rank.
#include "base/limits.hpp"
#include "import/mlir/operators.hpp"
#include "import/mlir/quantized_type.hpp"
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

bool is_over_channel(const Op& op) {
  const Attribute* channel = op.syntax().find("handle");
  return channel && op.integers(*channel) > std::vector<int64_t>{0};
}

/// The ranks of groups that name only replicas or only partitions.
ProcessGroups spread_over(const ProcessGrid& grid, const Op& op, const ProcessGroups& groups) {
  const bool has_channel = is_over_channel(op);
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

ProcessGroups rows_of(const Op& op, const char* key) {
  const Attribute& given = op.attribute(key);
  const std::vector<int64_t> ids = op.integers(given);
  if (!given.type || given.type->shape.size() != 2 || given.type->shape[1] < 1)
    fail("its {} must be a matrix that lists the processes", key);
  ProcessGroups groups;
  for (size_t first = 0; first < ids.size(); first += given.type->shape[1])
    groups.push_back(part(ids, first, first + given.type->shape[1]));
  return groups;
}

ProcessGroups groups_of(const Op& op) {
  const ProcessGroups groups = rows_of(op, "replica_groups");
  if (groups.empty()) fail("its replica_groups list no process");
  const std::optional<ProcessGrid> grid = grid_of(op);
  return !grid || groups.size() * groups[0].size() == grid->size() ? groups
                                                                   : spread_over(*grid, op, groups);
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

/// Lists of processes that need not cover the job. All processes take part in the exchange.
class PartialGroups {
 public:
  PartialGroups(const Op& op, const char* key) : graph_(op.graph()) {
    const ProcessGroups named = rows_of(op, key);
    int64_t last = 0;
    for (const std::vector<int64_t>& group : named) last = std::max(last, std::ranges::max(group));
    const bool names_partitions = is_over_channel(op);
    const ProcessGrid grid = grid_of(op).value_or(names_partitions ? ProcessGrid{1, last + 1}
                                                                   : ProcessGrid{last + 1, 1});
    const int64_t ids = names_partitions ? grid.partitions : grid.replicas;
    if (ids > kMaxProcesses || grid.size() > kMaxProcesses)
      fail("a job may have at most {} processes", kMaxProcesses);
    size_ = grid.size();
    for (int64_t other = 0; other < size_ / ids; ++other) {
      for (const std::vector<int64_t>& group : named) {
        groups_.push_back(transformed(group, [&](int64_t id) {
          if (id < 0 || id >= ids) fail("its {} name process {}, and there are {}", key, id, ids);
          return names_partitions ? other * grid.partitions + id : id * grid.partitions + other;
        }));
      }
    }
  }

  int64_t width() const { return groups_.empty() ? 0 : groups_[0].size(); }

  /// The rank at `place` in the group that has this process at one of `own_places`, or else -1.
  Value peer(Value place, const Axes& own_places) const {
    const int64_t columns = std::max<int64_t>(width(), 1);
    const Tensor table(DType::I64, {size_, columns});
    const std::span<int64_t> ranks = table.elements<int64_t>();
    std::ranges::fill(ranks, -1);
    for (const std::vector<int64_t>& group : groups_) {
      for (const int64_t rank : picked(group, own_places)) {
        if (ranks[rank * columns] >= 0) fail("it names process {} twice", rank);
        std::ranges::copy(group, &ranks[rank * columns]);
      }
    }
    return take(take(constant(graph_, table), minimum(rank(), size_ - 1), 0), place, 0);
  }

  Value rank() const { return size_ == 1 ? dim_value(graph_, 0) : own_rank(graph_); }

  /// What `x` is in the processes `ranks`, where a rank of -1 stands for any.
  Item in_processes(const Item& x, Value ranks) const {
    const ProcessGroups all{transformed(sequence(0, size_), [](int i) -> int64_t { return i; })};
    return each(x, [&](Value y) { return take(stack_of_all(y, all), maximum(ranks, 0), 0); });
  }

 private:
  Graph& graph_;
  int64_t size_;
  ProcessGroups groups_;
};

/// A quantised `like` has its zero point for 0.
Item zero_unless(Value condition, const Item& x, const Type& like) {
  const int64_t zero = like.quantized ? like.quantized->zero_points[0] : 0;
  return each(x, [&](Value y) { return where(condition, y, zero); });
}

Item permute_op(Op& op) {
  const PartialGroups pairs(op, "source_target_pairs");
  if (pairs.width() > 0) check_count("processes in a pair", pairs.width(), 2);
  const Value source = pairs.peer(dim_value(op.graph(), 0), {1});
  return zero_unless(greater_equal(source, 0), pairs.in_processes(op.input(0), source),
                     op.result_type());
}

/// Gives `change` each operand, with the rank of its root in this process's group, or else -1.
Items from_roots(const Op& op, const PartialGroups& groups,
                 const std::function<Item(int position, Value root)>& change) {
  const bool has_roots = op.integer("has_dynamic_root", 0) != 0;
  const int count = op.count() - (has_roots ? 1 : 0);
  if (count < 1 || groups.width() == 0) fail("it needs an operand and a group");
  const Shape places = has_roots ? op.sizes_of(count, count) : Shape(count);
  return transformed(sequence(0, count), [&](int i) {
    return change(i, groups.peer(dim_value(op.graph(), places[i]), sequence(0, groups.width())));
  });
}

Items collective_broadcast_op(Op& op) {
  const PartialGroups groups(op, "replica_groups");
  return from_roots(op, groups, [&](int position, Value root) {
    return zero_unless(greater_equal(root, 0), groups.in_processes(op.input(position), root),
                       op.result_type(position));
  });
}

Items reduce_to_root_op(Op& op) {
  const PartialGroups groups(op, "replica_groups");
  return from_roots(op, groups, [&](int position, Value root) {
    const Value members =
        groups.peer(iota(op.graph(), {groups.width()}, 0), sequence(0, groups.width()));
    const Item stack = groups.in_processes(op.input(position), members);
    return zero_unless(equal(root, groups.rank()), combine_rows(op, stack, position),
                       op.result_type(position));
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
  return {{"stablehlo.all_gather", all_gather_op},
          {"stablehlo.all_reduce", all_reduce_op},
          {"stablehlo.all_to_all", all_to_all_op},
          {"stablehlo.collective_broadcast", collective_broadcast_op},
          {"stablehlo.collective_permute", permute_op},
          {"stablehlo.collective_reduce", reduce_to_root_op},
          {"stablehlo.partition_id", process_id_op},
          {"stablehlo.reduce_scatter", reduce_scatter_op},
          {"stablehlo.replica_id", process_id_op}};
}

}  // namespace ingot::mlir
