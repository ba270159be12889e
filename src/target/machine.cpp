#include "target/machine.hpp"

#include "runtime/embedded/cpu.hpp"

namespace ingot {

std::vector<std::string> Machine::features() const {
  std::vector<std::string> names;
  for (int i = 0; i < embedded::kCpuFeatureCount; ++i) {
    if (required_features >> i & 1) names.emplace_back(embedded::kCpuFeatures[i].name);
  }
  return names;
}

std::string_view Machine::platform() const {
  if (system == System::Windows) return "windows";
  if (system == System::Web) return "wasm32";
  if (is_source()) return host_platform();
  return architecture == Architecture::X86_64 ? "x86-64" : "aarch64";
}

bool Machine::has(const char* feature) const {
  return (required_features & embedded::cpu_feature_bit(feature)) != 0;
}

Architecture host_architecture() {
#ifdef __x86_64__
  return Architecture::X86_64;
#else
  return Architecture::Aarch64;
#endif
}

std::string_view host_platform() {
  return Machine{.architecture = host_architecture(), .system = System::Linux}.platform();
}

bool runs_here(const Machine& machine) {
  static const uint64_t present = embedded::usable_cpu_features(embedded::kMatrixFeatures);
  if (machine.is_source()) return machine.system == System::Hosted;
  return machine.architecture == host_architecture() && (machine.required_features & ~present) == 0;
}

}  // namespace ingot
