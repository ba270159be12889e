#pragma once

#include <string>
#include <string_view>

#include "emit/llvm/emit.hpp"
#include "schedule/target.hpp"

namespace ingot {

/// One target, as the schedules and the emitter each see it.
struct Target {
  schedule::Target core;
  emit::Machine machine;
};

/// An unknown name is a UserError that lists the known ones.
Target find_target(std::string_view name);

}  // namespace ingot
