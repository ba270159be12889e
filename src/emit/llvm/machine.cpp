
#include "emit/llvm/emit.hpp"
#include "runtime/embedded/cpu.hpp"

namespace ingot::emit {

std::vector<std::string> Machine::features() const {
  std::vector<std::string> names;
  for (int i = 0; i < embedded::kCpuFeatureCount; ++i) {
    if (required_features >> i & 1) names.emplace_back(embedded::kCpuFeatures[i].name);
  }
  return names;
}

bool Machine::has(const char* feature) const {
  return (required_features & embedded::cpu_feature_bit(feature)) != 0;
}

}  // namespace ingot::emit
