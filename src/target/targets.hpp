// The targets that users can name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "target/core.hpp"
#include "target/machine.hpp"

namespace ingot {

/// One target, as the schedules and the emitters each see it.
struct Target {
  Core core;
  Machine machine;
};

/// The first with the tensor cores that the kernels use.
inline constexpr int kLeastCudaLevel = 80;

/// The targets in a list with commas, the best first. An unknown name is a UserError that lists the
/// known ones. "host" is tuned for `host_cpu`, which is this machine's as LLVM names it.
std::vector<Target> targets_named(std::string_view names, const std::string& host_cpu);

/// The same target for results that are equal on all. One that can't give those is a UserError.
Target reproducible(Target target);

/// The name of the best target that needs no other features, or nothing.
std::string_view best_target_with(Architecture architecture,
                                  const std::vector<std::string>& features);

/// A triple of a system that can't load an artifact is a UserError.
Architecture architecture_of_triple(std::string_view triple);

/// Adds to a CPU's features or takes from them, as in "+avx2,-fma".
void change_features(std::vector<std::string>& features, std::string_view changes);

}  // namespace ingot
