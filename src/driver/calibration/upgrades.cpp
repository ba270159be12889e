#include "driver/calibration/upgrades.hpp"

#include <algorithm>

#include "base/vectors.hpp"

namespace ingot {

std::vector<Upgrade> order_upgrades(const std::vector<std::vector<TypeEffect>>& effects) {
  std::vector<std::pair<double, Upgrade>> rated;
  for (int layer = 0; layer < effects.size(); ++layer) {
    // A layer's upgrades follow the upper hull of its effects, so their rates fall.
    for (TypeEffect now{0, 0};;) {
      const auto rate = [&](const TypeEffect& next) {
        return (next.saved_time - now.saved_time) /
               std::max(next.squared_error - now.squared_error, 1e-30);
      };
      const auto best = std::ranges::max_element(effects[layer], {}, rate);
      if (best == effects[layer].end() || !(rate(*best) > 0)) break;
      rated.push_back({rate(*best), {layer, static_cast<int>(best - effects[layer].begin())}});
      now = *best;
    }
  }
  std::ranges::stable_sort(rated, std::greater(), &std::pair<double, Upgrade>::first);
  return transformed(rated, [](const auto& x) { return x.second; });
}

}  // namespace ingot
