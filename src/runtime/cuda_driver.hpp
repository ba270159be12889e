// CUDA's driver, as the library around an artifact uses it.
#pragma once

#include "ingot/device.hpp"
#include "runtime/embedded/cuda_api.hpp"

namespace ingot {

/// A UserError if there is no device.
const embedded::CudaApi& cuda_api();
void check_cuda(int result);

/// Makes a device current, and lets this thread allocate while some stream is being captured.
class OnCuda {
 public:
  explicit OnCuda(int device) : scope_(device) { exchange_mode(); }
  ~OnCuda() { exchange_mode(); }
  OnCuda(const OnCuda&) = delete;
  OnCuda& operator=(const OnCuda&) = delete;

  const embedded::CudaApi* operator->() const { return &api_; }

 private:
  void exchange_mode() { api_.cuThreadExchangeStreamCaptureMode(&mode_); }

  const embedded::CudaApi& api_ = cuda_api();
  CudaDeviceScope scope_;
  int mode_ = embedded::CudaApi::kRelaxedCapture;
};

}  // namespace ingot
