#pragma once

#include <string>

#include "emit/llvm/emit.hpp"

namespace ingot {

/// The JSON that an artifact carries; docs/artifacts.md has its fields.
std::string describe(const loops::Program& program, const emit::Machine& machine,
                     const std::string& symbol);

}  // namespace ingot
