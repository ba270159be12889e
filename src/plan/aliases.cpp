#include "plan/aliases.hpp"

#include "base/vectors.hpp"
#include "ops/optional_copy.hpp"

namespace ingot::plan {
namespace {

/// The storage that a stage copies whole, if it does nothing else.
std::optional<StorageId> copied_by(const Stage& stage, const Stages& stages) {
  if (stage.anchor || stage.writes.size() != 1) return std::nullopt;
  const Write& write = stage.writes[0];
  const auto source = stages.storage_of.find(original_of(write.value));
  if (source == stages.storage_of.end() || source->second == write.storage ||
      write.value.type() != stages.storages[write.storage].type)
    return std::nullopt;
  return source->second;
}

/// Whether a temporary that holds the node's result has been updated in place.
bool is_update(const Node& node) { return node.as<prim::Scatter>() || node.control(); }

}  // namespace

Accesses::Accesses(const Stages& stages, const std::vector<Group>& groups)
    : last_reader(stages.storages.size(), -1), writers(stages.storages.size()) {
  for (int group = 0; group < groups.size(); ++group) {
    for (const Stage* stage : groups[group].stages) {
      for (const Read& read : stage->reads) last_reader[read.storage] = group;
      for (const Write& write : stage->writes) writers[write.storage].push_back(group);
    }
  }
}

void move_storages(Stages& stages, const std::vector<StorageId>& home) {
  for (Stage& stage : stages.stages) {
    for (Read& read : stage.reads) read.storage = home[read.storage];
    for (Write& write : stage.writes) write.storage = home[write.storage];
  }
  for (auto& [value, id] : stages.storage_of) id = home[id];
}

void join_updates(Stages& stages) {
  std::vector<Storage>& storages = stages.storages;
  std::vector<StorageId> home = sequence(0, storages.size());
  std::vector<bool> is_read_later(storages.size());
  std::vector<Stage> kept;
  for (auto stage = stages.stages.rbegin(); stage != stages.stages.rend(); ++stage) {
    const std::optional<StorageId> source = copied_by(*stage, stages);
    const bool is_needless = source && is_update(stage->writes[0].value.node()) &&
                             !is_read_later[*source] &&
                             storages[*source].role == Storage::Role::Temporary &&
                             storages[*source].order == storages[stage->writes[0].storage].order;
    for (const Read& read : stage->reads) is_read_later[read.storage] = true;
    if (is_needless) {
      home[*source] = home[stage->writes[0].storage];
    } else {
      kept.push_back(std::move(*stage));
    }
  }
  std::ranges::reverse(kept);
  stages.stages = std::move(kept);
  move_storages(stages, home);
}

std::vector<Alias> find_aliases(const Stages& stages, const std::vector<Group>& groups,
                                const std::vector<Stream>& streams) {
  const Accesses accesses(stages, groups);
  const auto runs_alone = [&](int group) {
    return groups[group].stages.size() == 1 && std::ranges::none_of(streams, [&](const Stream& x) {
             return x.first_group <= group && group <= x.last_group();
           });
  };
  std::vector<Alias> aliases;
  std::vector<bool> is_updated(stages.storages.size());
  for (StorageId id = 0; id < stages.storages.size(); ++id) {
    const std::vector<int>& writers = accesses.writers[id];
    if (stages.storages[id].role != Storage::Role::Output || writers.empty()) continue;
    const Stage& copy = *groups[writers[0]].stages[0];
    const std::optional<StorageId> source = copied_by(copy, stages);
    if (!source || stages.storages[*source].role != Storage::Role::Input || !runs_alone(writers[0]))
      continue;
    const std::vector<int> updates = part(writers, 1);
    if (!updates.empty() && accesses.last_reader[*source] > writers[0]) continue;
    aliases.push_back({.output = stages.storages[id].position,
                       .input = stages.storages[*source].position,
                       .copy = writers[0],
                       .updates = updates,
                       .is_exact = !copy.writes[0].value.node().as<composites::OptionalCopy>()});
    if (!updates.empty()) is_updated[*source] = true;
  }
  const auto can_run_again = [&](int update) {
    const Stage& stage = *groups[update].stages[0];
    return !stage.is_control() && std::ranges::none_of(stage.reads, [&](const Read& read) {
      const std::vector<int>& writers = accesses.writers[read.storage];
      return is_updated[read.storage] || (!writers.empty() && writers.back() > update);
    });
  };
  for (Alias& alias : aliases)
    alias.is_repeatable = std::ranges::all_of(alias.updates, can_run_again);
  return aliases;
}

}  // namespace ingot::plan
