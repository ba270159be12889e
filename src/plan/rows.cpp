#include "plan/rows.hpp"

#include "base/vectors.hpp"

namespace ingot::plan {
namespace {

/// A longer row would leave the cache, and one thread would do too much alone.
constexpr int64_t kLongestRow = 1 << 15;
constexpr size_t kMostStages = 12;

bool writes(const Group& group, StorageId storage) {
  return std::ranges::any_of(group.stages, [&](const Stage* stage) {
    return contains(transformed(stage->writes, std::mem_fn(&Write::storage)), storage);
  });
}

/// Whether `stage` has the group's rows, and touches what the group writes only in its own row.
bool keeps_to_rows(const Group& group, const Stage& stage, const std::vector<Storage>& storages) {
  const size_t rank = group.row_rank;
  const Shape rows = part(extents_of(group.stages[0]->axes), 0, rank);
  if (stage.has_tiles() || stage.is_ordered() || stage.is_control()) return false;
  if (part(extents_of(stage.axes), 0, rank) != rows) return false;
  if (estimate(product(extents_of(joined(part(stage.axes, rank), stage.reduction)))) > kLongestRow)
    return false;
  const auto in_own_row = [&](StorageId storage, const Index& index) {
    return part(storages[storage].type.shape, 0, rank) == rows &&
           part(index, 0, rank) == part(variables_of(stage.axes), 0, rank);
  };
  return std::ranges::all_of(
             stage.writes, [&](const Write& w) { return in_own_row(w.storage, w.destination); }) &&
         std::ranges::all_of(stage.reads, [&](const Read& r) {
           return !writes(group, r.storage) || in_own_row(r.storage, r.index);
         });
}

bool joins(const Group& group, const Stage& stage, const std::vector<Storage>& storages) {
  if (stage.condition || group.stages[0]->condition)
    return stage.condition == group.stages[0]->condition;
  return group.orders[0].reduces_rows && group.stages.size() < kMostStages &&
         std::ranges::any_of(
             stage.reads, [&](const Read& read) { return writes(group, read.storage); }) &&
         keeps_to_rows(group, *group.stages[0], storages) && keeps_to_rows(group, stage, storages);
}

/// Whether a group that reduces rows could as well start with the one map of the group before it.
bool can_lead(const Group& before, const Group& group, const std::vector<Storage>& storages) {
  const Stage& map = *before.stages[0];
  const Group leader{before.stages, before.orders, group.row_rank};
  const auto is_temporary = [&](const Write& x) {
    return storages[x.storage].role == Storage::Role::Temporary;
  };
  const auto follows = [&](const Stage* stage) { return keeps_to_rows(leader, *stage, storages); };
  const auto reads_it = [&](const Read& read) { return writes(before, read.storage); };
  return before.stages.size() == 1 && !map.anchor && !map.condition &&
         !group.stages[0]->condition && group.stages.size() > 1 &&
         map.axes.size() > group.row_rank && std::ranges::all_of(map.writes, is_temporary) &&
         std::ranges::any_of(group.stages[0]->reads, reads_it) &&
         keeps_to_rows(group, map, storages) && std::ranges::all_of(group.stages, follows);
}

void take_maps_before(std::vector<Group>& groups, const std::vector<Storage>& storages,
                      bool takes_any) {
  std::vector<Group> kept;
  for (Group& group : groups) {
    if (!kept.empty() && (takes_any || kept.back().stages[0]->writes.size() > 1) &&
        can_lead(kept.back(), group, storages)) {
      group.stages = joined(kept.back().stages, group.stages);
      group.orders = joined(kept.back().orders, group.orders);
      kept.pop_back();
    }
    kept.push_back(std::move(group));
  }
  groups = std::move(kept);
}

void shrink_to_rows(const std::vector<Group>& groups, std::vector<Storage>& storages) {
  std::vector<const Group*> only_user(storages.size());
  std::vector<bool> is_shared(storages.size());
  for (const Group& group : groups) {
    const auto touch = [&](StorageId id) {
      if (only_user[id] && only_user[id] != &group) is_shared[id] = true;
      only_user[id] = &group;
    };
    for (const Stage* stage : group.stages) std::ranges::for_each(stage->storages(), touch);
  }
  for (StorageId id = 0; id < storages.size(); ++id) {
    const Group* group = is_shared[id] ? nullptr : only_user[id];
    if (storages[id].role != Storage::Role::Temporary || !group || group->stages.size() == 1)
      continue;
    storages[id].role = Storage::Role::Scratch;
    std::erase_if(storages[id].order, [&](int axis) { return axis < group->row_rank; });
  }
}

}  // namespace

std::vector<Group> group_rows(Stages& stages, const Core& core) {
  std::vector<Group> groups;
  for (const Stage& stage : stages.stages) {
    if (product(extents_of(stage.axes)) == 0) continue;
    if (groups.empty() || !joins(groups.back(), stage, stages.storages)) {
      const size_t rank =
          stage.condition ? stages.storages[*stage.condition].type.shape.size() : stage.axes.size();
      groups.push_back({.row_rank = static_cast<int>(rank)});
    }
    groups.back().stages.push_back(&stage);
    groups.back().orders.push_back(loop_order(stage, stages.storages, core.is_reproducible));
  }
  take_maps_before(groups, stages.storages, core.is_gpu());
  shrink_to_rows(groups, stages.storages);
  return groups;
}

}  // namespace ingot::plan
