// A plan as text. Its nodes are numbered as in the dump of the graph that it was made from.
#include <array>

#include "base/vectors.hpp"
#include "plan/plan.hpp"

namespace ingot::plan {
namespace {

std::string axes_text(const std::vector<Axis>& axes) {
  const auto names =
      transformed(axes, [](const Axis& x) { return fmt::format("{}<{}", x.variable, x.extent); });
  return fmt::to_string(fmt::join(names, " "));
}

std::string storage_text(StorageId id, const Storage& storage) {
  constexpr std::array kRoles{"input", "output", "weight", "temporary", "scratch", "result"};
  std::string text =
      fmt::format("s{}: {} {}", id, kRoles[static_cast<int>(storage.role)], storage.type);
  if (storage.order != sequence(0, storage.type.shape.size()) || storage.band)
    text += fmt::format(" held as {}, axes {}", shape_text(storage.held()),
                        shape_text(Shape(storage.order.begin(), storage.order.end())));
  if (!storage.reason.empty() && storage.role == Storage::Role::Temporary)
    text += fmt::format("  # {}", storage.reason);
  return text + "\n";
}

std::string stage_text(const Stage& stage, const LoopOrder& order) {
  std::vector<int> ids = transformed(stage.nodes, std::mem_fn(&Node::id));
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  std::string text = "  stage";
  for (const int id : ids) text += fmt::format(" %{}", id);
  if (stage.anchor) text += fmt::format(" around %{}", stage.anchor->id);
  if (stage.condition) text += fmt::format(" where s{}", *stage.condition);
  if (!order.axes.empty()) text += "\n    for " + axes_text(order.axes);
  if (!order.reduction.empty()) text += "\n    reduce " + axes_text(order.reduction);
  for (const Read& read : stage.reads)
    text += fmt::format("\n    read s{}{}", read.storage, shape_text(read.index));
  for (const Write& write : stage.writes)
    text += fmt::format("\n    write s{}{}", write.storage, shape_text(write.destination));
  return text + "\n";
}

}  // namespace

std::string print(const Plan& plan) {
  std::string text;
  for (StorageId id = 0; const Storage& storage : plan.stages.storages)
    text += storage_text(id++, storage);
  for (int number = 0; const Group& group : plan.groups) {
    text += fmt::format("group {}", number++);
    if (group.bands) {
      text += " in bands " + axes_text(group.bands->axes);
    } else if (group.stages.size() > 1) {
      text += " by rows " + axes_text(part(group.stages[0]->axes, 0, group.row_rank));
    }
    text += "\n";
    for (size_t i = 0; i < group.stages.size(); ++i)
      text += stage_text(*group.stages[i], group.orders[i]);
  }
  for (const Stream& stream : plan.streams)
    text += fmt::format("stream of groups {} to {}\n", stream.first_group, stream.last_group());
  for (const Alias& alias : plan.aliases) {
    text += fmt::format("output {} may alias input {}, without group {}\n", alias.output,
                        alias.input, alias.copy);
  }
  return text;
}

}  // namespace ingot::plan
