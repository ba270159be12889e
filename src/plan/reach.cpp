#include "plan/reach.hpp"

#include <algorithm>

namespace ingot::plan {

std::optional<Reach> reach_of(const Stage& consumer, const Sym& variable, const Stage& producer) {
  constexpr int64_t kFurthest = 32;
  const auto moves = [&](const Sym& x) { return depends_on(x, variable); };
  std::optional<Reach> all;
  for (const Read& read : consumer.reads) {
    if (read.storage != producer.writes[0].storage) continue;
    if (std::ranges::count_if(read.index, moves) != 1) return std::nullopt;
    const int axis = std::ranges::find_if(read.index, moves) - read.index.begin();
    const int64_t step = slope(read.index[axis], variable).value_or(0).constant().value_or(0);
    const auto [low, high] = range(read.index[axis] - variable * step);
    if (step < 1 || low < -kFurthest || high > kFurthest ||
        (all && (all->axis != axis || all->step != step)))
      return std::nullopt;
    all = {axis, step, std::min(low, all ? all->low : low), std::max(high, all ? all->high : high)};
  }
  if (!all) return std::nullopt;
  const Sym written = producer.writes[0].destination[all->axis];
  all->producer =
      std::ranges::find(producer.axes, written, &Axis::variable) - producer.axes.begin();
  const bool is_plain =
      written.atom() && all->producer < producer.axes.size() &&
      std::ranges::all_of(
          producer.writes, [&](const Write& w) { return w.destination[all->axis] == written; });
  return is_plain ? all : std::nullopt;
}

}  // namespace ingot::plan
