// The kernels of the loop IR as CUDA C++ or OpenCL C. The two differ only in their preludes.
#pragma once

#include <string>

#include "loops/program.hpp"

namespace ingot::emit::gpu {

enum class Language : uint8_t { Cuda, OpenCl };

/// The kernels of all the programs are named k0, k1 and so on. runtime/embedded/driver.hpp lists
/// what they take.
std::string source(const loops::Programs& programs, Language language);

}  // namespace ingot::emit::gpu
