// From the loop IR to a shared library, with LLVM and lld. Nothing here exposes their headers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "loops/program.hpp"

namespace ingot::emit {

struct Machine {
  /// The instructions that may be used, as LLVM names a CPU: "x86-64-v3".
  std::string cpu;
  /// The CPU to order them for.
  std::string tuned_for;
  /// What the artifact checks that it has before it runs; see runtime/embedded/cpu.hpp.
  uint64_t required_features;
};

/// This machine's CPU, as LLVM names it.
std::string host_cpu_name();

/// The bytes of an object file.
using Object = std::string;

/// Compiles the program's code, on several threads. The result doesn't depend on their count.
std::vector<Object> compile(const loops::Program& program, const Machine& machine);

/// An object that holds the weights, which never pass through LLVM, and the description.
Object data_object(const loops::Program& program, std::string_view description);

/// Links the objects with the runtime into a library that exports only `symbol`.
std::string link(std::vector<Object> objects, const std::string& symbol);

}  // namespace ingot::emit
