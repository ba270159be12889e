#pragma once

#include <string>
#include <string_view>

#include "emit/llvm/emit.hpp"
#include "target/core.hpp"

namespace ingot {

/// One target, as the schedules and the emitter each see it.
struct Target {
  Core core;
  emit::Machine machine;
};

/// The targets in a list with commas, the best first. An unknown name is a UserError that lists the
/// known ones.
std::vector<Target> find_targets(std::string_view names);

/// The one of those that this CPU would pick.
Target find_target(std::string_view names);

/// The name of the best target for a CPU as LLVM calls it. An empty triple is this machine's.
/// `changes` add to the CPU's features or take from them, as in "+avx2,-fma".
std::string target_for_cpu(std::string_view triple, std::string cpu, std::string_view changes);

/// The target for "cpu", "cuda", "opencl" or "auto" on this machine. A UserError says why there is
/// no such device.
std::string target_for_device(std::string_view device);

bool runs_here(const emit::Machine& machine);

}  // namespace ingot
