#include "cpu_check.hpp"

#include "cpu.hpp"
#include "program.hpp"
#include "system.hpp"

namespace ingot::embedded {

void explain_missing_features(Message& message, uint64_t needed, uint64_t present) {
  say(&message, "this CPU lacks instructions that the model was compiled for (");
  const char* separator = "";
  int best_level = INT32_MAX;
  for (int i = 0; i < kCpuFeatureCount; ++i) {
    if (present >> i & 1) continue;
    const CpuFeature& feature = kCpuFeatures[i];
    if (feature.level <= best_level) best_level = feature.level - 1;
    if (needed >> i & 1) {
      say(&message, "%s%s", separator, feature.name);
      separator = ", ";
    }
  }
  if (needed & cpu_feature_bit("dotprod")) {
    say(&message, "); recompile it with --target aarch64-nodot");
  } else if (best_level < 2) {
    say(&message, "); every --target needs at least an x86-64-v2 CPU");
  } else {
    say(&message, "); recompile it with --target x86-64-v%d", best_level);
  }
}

const Program& chosen_program() {
  static constinit std::atomic<const Program*> chosen = nullptr;
  const Program* program = chosen.load(std::memory_order_relaxed);
  if (program) return *program;
  program = &embedded_program;
  while (program->fallback && (program->cpu_features & ~usable_cpu_features(program->cpu_features)))
    program = program->fallback;
  chosen = program;
  return *program;
}

const char* cpu_complaint() {
  static constinit Once once;
  static constinit Message complaint = {};
  once([] {
    const uint64_t needed = chosen_program().cpu_features;
    const uint64_t present = usable_cpu_features(needed);
    if (needed & ~present) explain_missing_features(complaint, needed, present);
  });
  return *complaint.text ? complaint.text : nullptr;
}

}  // namespace ingot::embedded
