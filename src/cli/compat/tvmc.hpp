// Reading the command lines of TVM's tvmc.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "cli/commands.hpp"

namespace ingot::cli {

/// Flags of `tvmc compile` that take one value, and mean nothing here.
inline constexpr std::array kIgnoredTvmcFlags{"--runtime",
                                              "--runtime-crt-system-lib",
                                              "--executor",
                                              "--executor-graph-link-params",
                                              "--executor-aot-link-params",
                                              "--executor-aot-interface-api",
                                              "--executor-aot-unpacked-api",
                                              "--executor-aot-workspace-byte-alignment",
                                              "--executor-aot-constant-byte-alignment",
                                              "--pass-config",
                                              "--model-format",
                                              "--desired-layout",
                                              "--opt-level,-O",
                                              "--tuning-records",
                                              "--target-c-keys",
                                              "--target-c-device"};

/// What a compile asks for, in Ingot's own terms.
struct CompileRequest {
  ModelFlags model;
  bool is_firmware;
  /// Empty unless the target names one that Ingot knows.
  std::string board;
};

/// Prints a notice for each flag, attribute and pass that is left out.
CompileRequest translate(const CompileCommand& command);

}  // namespace ingot::cli
