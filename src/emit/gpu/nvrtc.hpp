// NVIDIA's compiler, which is loaded only when it is needed.
#pragma once

#include <string>

namespace ingot::emit::gpu {

bool has_nvrtc();

struct CudaImage {
  std::string machine_code;
  /// What a driver can compile for any later GPU.
  std::string ptx;
  /// Each kernel's registers, shared memory and spills, as ptxas tells them.
  std::string log;
};

/// `level` is a compute capability, such as 90.
CudaImage compile_cuda(const std::string& source, int level);

}  // namespace ingot::emit::gpu
