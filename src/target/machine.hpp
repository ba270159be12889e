// What the emitters know of a target: its instructions, and the system that will run them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ingot/device.hpp"

namespace ingot {

enum class Architecture : uint8_t {
  X86_64,
  Aarch64,
  Wasm32,
  /// A Cortex-M with the DSP extension.
  Armv7em,
  /// A Cortex-M with Helium.
  Armv81m,
  /// Whatever a C compiler serves.
  Any,
};

enum class System : uint8_t {
  /// The artifact is a shared library for glibc.
  Linux,
  /// It is a DLL. Only an export makes such a machine, from one for Linux.
  Windows,
  /// It is a WebAssembly module, which JavaScript loads.
  Web,
  /// It is C source, for any system with a C library.
  Hosted,
  /// It is C source for firmware, which has no heap.
  BareMetal,
};

/// The one compute capability of CUDA's that has `wgmma`.
inline constexpr int kWarpgroupLevel = 90;

struct Machine {
  /// The name of the level of instructions, such as "x86-64-v3", "cortex-m4" or "c".
  std::string cpu;
  Architecture architecture;
  System system;
  /// The CPU to order the instructions for, as LLVM names it.
  std::string tuned_for;
  /// What the code may use, and the artifact checks that it has; see runtime/embedded/cpu.hpp.
  uint64_t required_features = 0;
  /// An artifact may hold a model once for each of several machines, from the best to the least.
  int variant = 0;
  bool has_fallback = false;
  /// Where the kernels run. If that is a GPU, the CPU only launches them.
  DeviceKind device = DeviceKind::Cpu;
  /// CUDA's compute capabilities, such as 90, from the least.
  std::vector<int> gpu_levels;

  std::string name() const { return has_gpu() ? std::string(name_of(device)) : cpu; }
  bool has_gpu() const { return device != DeviceKind::Cpu; }
  /// Whether its code is written as C, and not as machine code.
  bool is_source() const { return system == System::Hosted || system == System::BareMetal; }
  /// What a custom operator must be built for: "x86-64", "aarch64", "wasm32" or "windows".
  std::string_view platform() const;
  std::vector<std::string> features() const;
  bool has(const char* feature) const;
  /// The name of a symbol of this variant.
  std::string symbol(std::string name) const {
    return variant == 0 ? name : name + "." + std::to_string(variant);
  }
};

/// That of the running process.
Architecture host_architecture();
std::string_view host_platform();

bool runs_here(const Machine& machine);

}  // namespace ingot
