// Building a library of operators with the user's compilers.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "ingot/compile.hpp"

namespace ingot {

struct OperatorBuild {
  std::string name;
  /// C, C++ and CUDA.
  std::vector<std::filesystem::path> sources;
  std::vector<std::filesystem::path> include_paths;
  std::vector<std::string> cflags;
  std::vector<std::string> cuda_cflags;
  std::vector<std::string> ldflags;
  /// Other platforms to build the C++ files for, so that models for those can use the operators.
  std::vector<std::string> targets;
  /// If empty, one in the user's cache.
  std::filesystem::path folder;
  /// Gets each command, and what it printed.
  std::function<void(const std::string&)> log = [](const std::string&) {};
};

/// Builds the library unless it is up to date, and returns its path. Processes take turns.
std::filesystem::path build_operators(OperatorBuild build);

/// Those of a library, or of a lone source, which is built in the cache.
CustomOperators open_operators(const std::filesystem::path& file);

}  // namespace ingot
