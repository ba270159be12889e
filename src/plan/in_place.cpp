#include "plan/in_place.hpp"

#include <set>

#include "base/vectors.hpp"
#include "plan/aliases.hpp"

namespace ingot::plan {
namespace {

/// Keeps kernels quick to compile.
constexpr size_t kMostJoinedNodes = 128;

/// The position of the input that a storage replaces, if any.
std::optional<int> replaced_input(const Storage& storage, const Graph& graph) {
  const int first = graph.outputs().size() - graph.updated().size();
  if (storage.role != Storage::Role::Output || storage.position < first) return std::nullopt;
  return graph.updated()[storage.position - first];
}

/// Whether it writes each element of its storages once, at its own index, and guards no read.
bool is_elementwise(const Stage& stage, const Stages& stages) {
  const auto is_plain = [](const Node* node) {
    const auto* view = node->as<prim::View>();
    return view ? !view->fill : node->as<prim::Map>() || node->operands.empty();
  };
  const auto is_whole = [&](const Write& write) {
    return write.destination == variables_of(stage.axes) &&
           stages.storages[write.storage].type.shape == extents_of(stage.axes);
  };
  return !stage.anchor && std::ranges::all_of(stage.nodes, is_plain) &&
         std::ranges::all_of(stage.writes, is_whole);
}

bool reads_only_own_element(const Stage& stage, StorageId id) {
  return std::ranges::all_of(stage.reads, [&](const Read& read) {
    return read.storage != id || read.index == variables_of(stage.axes);
  });
}

bool holds(const Stages& stages, StorageId id, Value value) {
  const auto found = stages.storage_of.find(value);
  return found != stages.storage_of.end() && found->second == id;
}

class UpdateJoiner {
 public:
  explicit UpdateJoiner(Stages& stages)
      : stages_(stages), writers_(stages.storages.size()), readers_(stages.storages.size()) {
    for (int at = 0; const Stage& stage : stages.stages) {
      for (const Write& write : stage.writes) writers_[write.storage].push_back(at);
      for (const Read& read : stage.reads) readers_[read.storage].insert(at);
      ++at;
    }
  }

  /// Each producer that joins is left without writes.
  void join_producers(int at) {
    const std::vector<Read>& reads = stages_.stages[at].reads;
    while (true) {
      const auto next =
          std::ranges::find_if(reads, [&](const Read& x) { return can_join(at, x.storage); });
      if (next == reads.end()) return;
      join(at, next->storage);
    }
  }

 private:
  bool can_join(int at, StorageId id) const {
    if (writers_[id].size() != 1 || *readers_[id].begin() != at) return false;
    const Stage& stage = stages_.stages[at];
    const Stage& producer = stages_.stages[writers_[id][0]];
    return producer.axes == stage.axes && is_elementwise(producer, stages_) &&
           holds(stages_, id, producer.writes[0].value) && reads_only_own_element(stage, id) &&
           producer.nodes.size() + stage.nodes.size() <= kMostJoinedNodes;
  }

  void join(int at, StorageId id) {
    Stage& stage = stages_.stages[at];
    const Stage producer = std::exchange(stages_.stages[writers_[id][0]], {});
    std::erase_if(stage.reads, [&](const Read& read) { return read.storage == id; });
    for (const Read& read : producer.reads) {
      readers_[read.storage].erase(writers_[id][0]);
      readers_[read.storage].insert(at);
    }
    stage.reads = joined(stage.reads, producer.reads);
    stage.nodes = joined(stage.nodes, producer.nodes);
    if (stages_.storages[id].role == Storage::Role::Temporary && readers_[id].size() == 1) {
      stages_.storage_of.erase(producer.writes[0].value);
    } else {
      stage.writes = joined(producer.writes, stage.writes);
    }
  }

  Stages& stages_;
  /// For each storage, the positions of stages.
  std::vector<std::vector<int>> writers_;
  std::vector<std::set<int>> readers_;
};

}  // namespace

void join_elementwise_updates(Stages& stages, const Graph& graph) {
  UpdateJoiner joiner(stages);
  for (int at = std::ssize(stages.stages) - 1; at >= 0; --at) {
    const Stage& stage = stages.stages[at];
    if (stage.writes.size() == 1 && is_elementwise(stage, stages) &&
        replaced_input(stages.storages[stage.writes[0].storage], graph))
      joiner.join_producers(at);
  }
  std::erase_if(stages.stages, [](const Stage& x) { return !x.anchor && x.writes.empty(); });
}

std::vector<int> overwrite_arguments(Stages& stages, const std::vector<Group>& groups,
                                     const Graph& graph) {
  const Accesses accesses(stages, groups);
  std::vector<StorageId> home = sequence(0, stages.storages.size());
  std::vector<int> outputs;
  for (StorageId id = 0; id < home.size(); ++id) {
    const std::optional<int> input = replaced_input(stages.storages[id], graph);
    if (!input || accesses.writers[id].size() != 1) continue;
    const auto argument = stages.storage_of.find(graph.inputs()[*input].value);
    const int group = accesses.writers[id][0];
    const Stage& stage = *groups[group].stages[0];
    if (argument == stages.storage_of.end() || stage.is_control()) continue;
    const auto& [old_value, old] = *argument;
    // An argument that stays as it is needs no stage at all, which its alias sees to.
    if (stage.writes[0].value == old_value) continue;
    const bool reads_as_it_writes =
        accesses.last_reader[old] == group && groups[group].stages.size() == 1 &&
        is_elementwise(stage, stages) && reads_only_own_element(stage, old);
    if (accesses.last_reader[old] >= group && !reads_as_it_writes) continue;
    home[id] = old;
    outputs.push_back(stages.storages[id].position);
  }
  move_storages(stages, home);
  return outputs;
}

}  // namespace ingot::plan
