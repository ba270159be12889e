#include "lower/written.hpp"

#include "base/vectors.hpp"

namespace ingot::lower {

std::vector<loops::Program::Written> written_by(
    const plan::Group& group, const plan::Stages& stages,
    const std::function<loops::Address(plan::StorageId)>& place_of) {
  std::vector<loops::Program::Written> all;
  // The band of a stream is the row that a dimension tells. Other bands leave no part undone.
  const bool is_row = group.bands && group.bands->axes.empty() && !group.bands->origins.empty();
  const Bindings row = is_row ? group.bands->origins : Bindings{};
  for (const plan::Stage* stage : group.stages) {
    for (plan::Write write : stage->writes) {
      const plan::Storage& storage = stages.storages[write.storage];
      const bool is_fixed =
          std::ranges::all_of(joined(write.value.shape(), storage.type.shape), &Sym::is_constant);
      if (storage.role == plan::Storage::Role::Scratch || stage->condition || !is_fixed) continue;
      Index axes = variables_of(stage->axes);
      Bindings in_row = row;
      if (stage->is_control() || stage->is_ordered()) {
        axes = write.index = write.destination = index_variables(write.value.shape(), "v");
      } else if (is_row) {
        const plan::Region& region = group.bands->regions[0];
        const auto axis = std::ranges::find(region.first, row[0].first) - region.first.begin();
        if (axis < std::ssize(axes) && axes[axis].atom())
          in_row.emplace_back(std::exchange(axes[axis], 0), row[0].second);
      }
      std::erase(axes, Sym(0));
      all.push_back({.node = write.value.node().id,
                     .result = write.value.result(),
                     .axes = axes,
                     .index = substitute(write.index, in_row),
                     .offset = substitute(storage.offset(write.destination), in_row),
                     .place = place_of(write.storage),
                     .row = is_row ? row[0].second : 0});
    }
  }
  return all;
}

}  // namespace ingot::lower
