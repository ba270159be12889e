// In which order layers should take narrower types.
#pragma once

#include <vector>

namespace ingot {

/// What one type does for one layer, beside float32.
struct TypeEffect {
  double saved_time;
  /// The layers' errors are independent, so their squares about add up.
  double squared_error;
};

struct Upgrade {
  int layer;
  int type;
};

/// Takes the effects by layer and type. The upgrades that save the most time for their error come
/// first, so any first few of them are about the best choice for the error that they make.
std::vector<Upgrade> order_upgrades(const std::vector<std::vector<TypeEffect>>& effects);

}  // namespace ingot
