// The compilers that build operators for other platforms than this machine's.
#pragma once

#include <span>
#include <string_view>

#include "base/process.hpp"

namespace ingot {

struct CrossCompiler {
  /// As Machine::platform gives it.
  std::string_view platform;
  /// The environment variable that replaces `usual_command`.
  const char* variable;
  Command usual_command;
  /// They make one file of the objects, and the C++ library follows those.
  Command link_flags;
  Command libraries;

  Command command() const;
};

std::span<const CrossCompiler> cross_compilers();

/// That for a platform, or for the one of a target such as "x86-64-v3". Other names are a
/// UserError.
const CrossCompiler& cross_compiler_for(std::string_view target);

}  // namespace ingot
