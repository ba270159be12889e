// The real numbers that the integers of a model's input or output stand for.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ingot {

/// real = (stored - zero point) * scale
struct PortScales {
  /// One of each, or one for each position along `axis`. None if the port is not quantised.
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
  int axis = 0;

  bool operator==(const PortScales&) const = default;
};

using ScalesByName = std::map<std::string, PortScales>;

}  // namespace ingot
