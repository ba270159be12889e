// NVIDIA's compiler, which is loaded only when it is needed.
#pragma once

#include <string>
#include <vector>

namespace ingot::emit::gpu {

/// Names folders of Python's packages, where pip may have put it. The one that holds Ingot is
/// known.
void look_for_nvrtc_in(const std::vector<std::string>& folders);

/// Whether there is one whose code this machine's driver can load.
bool has_nvrtc();

struct CudaImage {
  std::string machine_code;
  std::string ptx;
  /// Each kernel's registers, shared memory and spills, as ptxas tells them.
  std::string log;
};

/// `architecture` is as "sm_80", or as "compute_80" for no machine code.
CudaImage compile_cuda(const std::string& source, const std::string& architecture);

}  // namespace ingot::emit::gpu
