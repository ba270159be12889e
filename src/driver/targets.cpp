#include "driver/targets.hpp"

#include <unistd.h>

#include <array>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "runtime/embedded/cpu.hpp"

namespace ingot {
namespace {

struct Level {
  std::string_view name;
  int number;
  schedule::Target core;
};

// The caches are the smallest that are common at each level. Without a fused multiply-add, v2
// gives up one register for the product.
constexpr auto kLevels = std::to_array<Level>({
    {"x86-64-v2", 2, {.vector_bytes = 16, .vector_registers = 15, .level2_cache_bytes = 256 << 10}},
    {"x86-64-v3", 3, {.vector_bytes = 32, .vector_registers = 16, .level2_cache_bytes = 512 << 10}},
    {"x86-64-v4", 4, {.vector_bytes = 64, .vector_registers = 32, .level2_cache_bytes = 1 << 20}},
});

uint64_t features_of(const Level& level) {
  uint64_t mask = 0;
  for (int i = 0; i < embedded::kCpuFeatureCount; ++i) {
    if (embedded::kCpuFeatures[i].level <= level.number) mask |= uint64_t{1} << i;
  }
  return mask;
}

Target target_of(const Level& level) {
  return {level.core, {std::string(level.name), "generic", features_of(level)}};
}

Target host_target() {
  const uint64_t features = embedded::host_cpu_features();
  const auto level = std::find_if(kLevels.rbegin(), kLevels.rend(), [&](const Level& x) {
    return (features_of(x) & ~features) == 0;
  });
  if (level == kLevels.rend()) fail("this CPU is older than x86-64-v2; name another with --target");
  Target target = target_of(*level);
  target.machine.tuned_for = emit::host_cpu_name();
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    target.core.level2_cache_bytes = bytes;
  return target;
}

}  // namespace

Target find_target(std::string_view name) {
  if (name == "host" || name == "llvm") return host_target();
  const auto level = std::ranges::find(kLevels, name, &Level::name);
  if (level == kLevels.end()) {
    fail("unknown target {}; the targets are host, {}", quote(name),
         fmt::join(transformed(kLevels, std::mem_fn(&Level::name)), ", "));
  }
  return target_of(*level);
}

}  // namespace ingot
