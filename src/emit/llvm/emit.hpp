// From the loop IR to a shared library, with LLVM and lld. Nothing here exposes their headers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "loops/program.hpp"

namespace ingot::emit {

struct Machine {
  /// The level of instructions, such as "x86-64-v3" or "aarch64"; "c" for portable source; or a
  /// microcontroller's, which is also source.
  std::string cpu;
  /// The CPU to order them for, as LLVM names it.
  std::string tuned_for;
  /// What the code may use, and the artifact checks that it has; see runtime/embedded/cpu.hpp.
  uint64_t required_features;
  /// An artifact may hold a model once for each of several machines, from the best to the least.
  int variant = 0;
  bool has_fallback = false;
  /// "cuda" or "opencl" if the kernels run there, and the CPU only launches them.
  std::string gpu;
  /// CUDA's compute capabilities, such as 90, from the least.
  std::vector<int> gpu_levels;

  std::string name() const { return gpu.empty() ? cpu : gpu; }
  bool is_arm() const { return cpu == "aarch64"; }
  bool is_c() const { return cpu == "c"; }
  bool is_firmware() const { return cpu.starts_with("cortex-") || cpu == "micro"; }
  std::vector<std::string> features() const;
  bool has(const char* feature) const;
  /// The name of a symbol of this variant.
  std::string symbol(std::string name) const {
    return variant == 0 ? name : name + "." + std::to_string(variant);
  }
};

/// This machine's CPU, as LLVM names it.
std::string host_cpu_name();

/// The features of a CPU that LLVM knows by this name, or else nothing.
std::optional<std::vector<std::string>> features_of_cpu(bool is_arm, const std::string& name);

/// The bytes of an object file.
using Object = std::string;

/// Compiles the program's code, on several threads. The result doesn't depend on their count.
std::vector<Object> compile(const loops::Programs& programs, const Machine& machine);

/// An object that holds the weights, which never pass through LLVM, the description, and any
/// images of a GPU's code. Given a file for the weights, it appends them to that instead.
Object data_object(const loops::Programs& programs, const Machine& machine,
                   std::string_view description, const std::vector<std::string>& images,
                   std::string* weights_file = nullptr);

/// Fills in the header of that file, and gives the object by which the artifact knows it.
Object seal_weights(std::string& weights_file, const Machine& machine);

/// Links the objects with the runtime into a library that exports only `symbol`.
std::string link(std::vector<Object> objects, const Machine& machine, const std::string& symbol,
                 const std::vector<std::shared_ptr<const loops::LinkedCode>>& operators);

}  // namespace ingot::emit
