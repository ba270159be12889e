// A model as C for firmware, in the layout of TVM's Model Library Format.
#pragma once

#include "emit/c/firmware.hpp"
#include "ingot/compile.hpp"
#include "micro/archive/tar.hpp"

namespace ingot::micro {

inline constexpr int kLibraryFormatVersion = 1;
inline constexpr std::string_view kSourceFolder = "codegen/host/src/";
inline constexpr std::string_view kIncludeFolder = "codegen/host/include/";

/// What `metadata.json` says of the model. Its C names are checked, and follow from these.
struct Interface {
  struct Function : FunctionInfo {
    /// What its faults mean, from 1 on.
    std::vector<std::string> messages;
  };

  /// Refuses what this release can't have written.
  static Interface read(std::string_view metadata);

  /// As in "ingot_speech".
  std::string prefix() const { return "ingot_" + name; }
  std::string macro(std::string_view suffix) const;
  std::string symbol(size_t function) const;
  std::vector<std::string> symbols() const;

  std::string name;
  std::vector<Function> functions;
  /// The board that the compile named, or empty.
  std::string board;
  /// It has random operators, and so takes a seed.
  bool draws = false;
  /// The least that any of its variants needs.
  int64_t arena_bytes = 0;
  int64_t weight_bytes = 0;
  std::string target;
};

int64_t bytes_of(const TensorInfo& tensor);
int64_t port_bytes(const FunctionInfo& function);

struct Library {
  Interface interface;
  Files files;
  /// For the core that was asked for.
  emit::c::Firmware best;
  std::vector<loops::Program::Step> steps;
};

/// `name` may hold only what C allows in one.
Library make_library(const Executable& executable, const std::string& name,
                     const std::string& board);

}  // namespace ingot::micro
