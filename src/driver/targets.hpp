// The targets that depend on what LLVM and the drivers know of this machine.
#pragma once

#include <string>
#include <string_view>

#include "ingot/compile.hpp"
#include "target/targets.hpp"

namespace ingot {

/// As `targets_named`, and "auto" too.
std::vector<Target> find_targets(std::string_view names);

/// The one of those that this CPU would pick.
Target find_target(std::string_view names);

/// Both, with all that the options say of the target.
std::vector<Target> find_targets(const CompileOptions& options);
Target find_target(const CompileOptions& options);

/// The target for "cpu", "cuda", "opencl" or "auto" on this machine. A UserError says why there is
/// no such device.
std::string target_for_device(std::string_view device);

}  // namespace ingot
