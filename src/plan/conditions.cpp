// Walks from the last stage to the first. A temporary is needed under a condition if all that read
// it are, each in its own slice. The stage that writes it then takes that condition too.
#include "plan/conditions.hpp"

#include "base/vectors.hpp"
#include "ops/fallback.hpp"

namespace ingot::plan {
namespace {

/// Without one, a tensor is always needed.
using Condition = std::optional<StorageId>;

/// Whether a stage's leading axes are those of `condition`, and of the tensor that it touches.
bool keeps_to_slice(const Stage& stage, const Storage& condition, const Storage& tensor,
                    const Index& index) {
  const Shape& slices = condition.type.shape;
  const std::vector<Axis> leading = part(stage.axes, 0, slices.size());
  return extents_of(leading) == slices && part(tensor.type.shape, 0, slices.size()) == slices &&
         part(index, 0, slices.size()) == variables_of(leading);
}

/// By the storage of each replacement that nothing else uses.
std::unordered_map<StorageId, StorageId> conditions_of_replacements(const Stages& stages,
                                                                    const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::unordered_map<StorageId, StorageId> conditions;
  for (const Node& node : graph.nodes()) {
    if (uses[node.id] == 0 || !node.as<composites::Fallback>()) continue;
    const Value replacement = node.operands[kReplacement];
    if (uses[replacement.node().id] == 1)
      conditions[stages.storage_of.at(replacement)] =
          stages.storage_of.at(node.operands[kFallbackCondition]);
  }
  return conditions;
}

}  // namespace

void add_conditions(Stages& stages, const Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), &Node::as<composites::Fallback>)) return;
  const std::vector<Storage>& storages = stages.storages;
  const auto replacements = conditions_of_replacements(stages, graph);
  std::unordered_map<StorageId, Condition> needed(replacements.begin(), replacements.end());
  std::vector<bool> is_written_later(storages.size());

  for (auto stage = stages.stages.rbegin(); stage != stages.stages.rend(); ++stage) {
    for (const Write& write : stage->writes) is_written_later[write.storage] = true;
    if (stage->writes.size() == 1 && !stage->is_control() && !stage->is_ordered()) {
      const Write& write = stage->writes[0];
      const Storage& result = storages[write.storage];
      const Condition condition = needed[write.storage];
      if (condition && !is_written_later[*condition] && result.role == Storage::Role::Temporary &&
          keeps_to_slice(*stage, storages[*condition], result, write.destination)) {
        stage->condition = condition;
        const size_t rank = storages[*condition].type.shape.size();
        stage->reads.push_back({*condition, part(variables_of(stage->axes), 0, rank), false});
      }
    }
    for (const Read& read : stage->reads) {
      if (replacements.contains(read.storage)) continue;
      const bool inherits = stage->condition && keeps_to_slice(*stage, storages[*stage->condition],
                                                               storages[read.storage], read.index);
      const Condition own = inherits ? stage->condition : std::nullopt;
      Condition& all = needed.try_emplace(read.storage, own).first->second;
      if (all != own) all.reset();
    }
  }
}

}  // namespace ingot::plan
