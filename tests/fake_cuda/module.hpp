// Turns an image from the fake NVRTC into kernels that the host can run.
#pragma once

#include <string_view>

#include "device.hpp"

namespace fake_cuda {

/// The compute capability that it was compiled for, such as 90.
int level_of(std::string_view image);

/// Whether a GPU of that level would take the real image.
bool suits(std::string_view image, int level);

/// A handle for `dlclose`.
void* load_module(std::string_view image);

/// Null if the module has none of that name.
const Kernel* find_kernel(void* module, const char* name);

}  // namespace fake_cuda
