// The devices of this machine, and tensors on them. A driver is opened only when it is asked for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/tensor.hpp"

namespace ingot {

struct DeviceInfo {
  std::string name;
  int64_t memory_bytes;
  /// CUDA's compute capability, such as 90; otherwise 0.
  int level = 0;
  /// OpenCL also runs on CPUs.
  bool is_gpu = true;
};

/// "cpu", "cuda" or "opencl".
std::string_view name_of(DeviceKind kind);

/// OpenCL's code runs on the first. CUDA's runs where its tensors are, or else on the device that
/// was current when it was loaded.
std::vector<DeviceInfo> devices(DeviceKind kind);
/// Empty if there is one.
std::string why_no_device(DeviceKind kind);

/// `tensor` itself if it is there already, and otherwise a copy. Only the CPU and CUDA hold
/// tensors, and CUDA means the current device.
Tensor to_device(const Tensor& tensor, DeviceKind kind);

/// While it lives, a CUDA device is this thread's current one, as after cudaSetDevice.
class CudaDeviceScope {
 public:
  explicit CudaDeviceScope(int id);
  ~CudaDeviceScope();
  CudaDeviceScope(const CudaDeviceScope&) = delete;
  CudaDeviceScope& operator=(const CudaDeviceScope&) = delete;

  /// It is 0 if nothing has chosen one.
  static int current();
};

/// While it lives, this thread's calls and copies go to a cudaStream_t.
class CudaStreamScope {
 public:
  explicit CudaStreamScope(void* stream);
  ~CudaStreamScope();
  CudaStreamScope(const CudaStreamScope&) = delete;
  CudaStreamScope& operator=(const CudaStreamScope&) = delete;

  /// Null is the default stream.
  static void* current();
  /// Waits for what has gone to the current one.
  static void synchronize();

 private:
  void* outer_;
};

}  // namespace ingot
