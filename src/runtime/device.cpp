#include "ingot/device.hpp"

#include <unistd.h>

#include <array>
#include <utility>

#include "base/check.hpp"
#include "runtime/cuda_memory.hpp"
#include "runtime/embedded/cuda_api.hpp"
#include "runtime/embedded/opencl_api.hpp"

namespace ingot {
namespace {

using embedded::CudaApi;
using embedded::OpenClApi;
using DeviceName = std::array<char, 256>;

thread_local void* current_stream = nullptr;

template <typename Api>
struct Opened : Api {
  const char* problem = Api::open();
};

template <typename Api>
const Opened<Api>& opened() {
  static const Opened<Api> api;
  return api;
}

void check_cuda(int result) {
  if (result != 0) fail("the CUDA driver failed: {}", opened<CudaApi>().explain(result));
}

/// Makes the first device's context current. That is the one that artifacts and PyTorch use.
class OnCuda {
 public:
  OnCuda() {
    if (api_.problem) fail("{}", api_.problem);
    static void* const context = [&] {
      int device = 0;
      void* primary = nullptr;
      check_cuda(api_.cuDeviceGet(&device, 0));
      check_cuda(api_.cuDevicePrimaryCtxRetain(&primary, device));
      return primary;
    }();
    // It fails once the process is ending, and so does what follows.
    api_.cuCtxPushCurrent_v2(context);
  }
  ~OnCuda() {
    void* popped = nullptr;
    api_.cuCtxPopCurrent_v2(&popped);
  }
  OnCuda(const OnCuda&) = delete;
  OnCuda& operator=(const OnCuda&) = delete;

  const CudaApi* operator->() const { return &api_; }

 private:
  const Opened<CudaApi>& api_ = opened<CudaApi>();
};

std::vector<DeviceInfo> cuda_devices() {
  const CudaApi& api = opened<CudaApi>();
  int count = 0;
  check_cuda(api.cuDeviceGetCount(&count));
  std::vector<DeviceInfo> found;
  for (int i = 0; i < count; ++i) {
    int device = 0;
    DeviceName name{};
    size_t bytes = 0;
    check_cuda(api.cuDeviceGet(&device, i));
    check_cuda(api.cuDeviceGetName(name.data(), name.size() - 1, device));
    check_cuda(api.cuDeviceTotalMem_v2(&bytes, device));
    found.push_back({name.data(), static_cast<int64_t>(bytes), api.level_of(device)});
  }
  return found;
}

std::vector<DeviceInfo> opencl_devices() {
  const OpenClApi& api = opened<OpenClApi>();
  std::vector<DeviceInfo> found;
  for (cl_device_id device : std::span(api.devices, api.device_count)) {
    found.push_back({api.info<DeviceName>(device, CL_DEVICE_NAME).data(),
                     api.info<cl_long>(device, CL_DEVICE_GLOBAL_MEM_SIZE), 0,
                     (api.info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0});
  }
  return found;
}

}  // namespace

std::string_view name_of(DeviceKind kind) {
  return kind == DeviceKind::Cpu ? "cpu" : kind == DeviceKind::Cuda ? "cuda" : "opencl";
}

std::string why_no_device(DeviceKind kind) {
  const char* problem = kind == DeviceKind::Cpu    ? nullptr
                        : kind == DeviceKind::Cuda ? opened<CudaApi>().problem
                                                   : opened<OpenClApi>().problem;
  return problem ? problem : "";
}

std::vector<DeviceInfo> devices(DeviceKind kind) {
  if (kind == DeviceKind::Cpu)
    return {{"the host", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), 0, false}};
  if (!why_no_device(kind).empty()) return {};
  return kind == DeviceKind::Cuda ? cuda_devices() : opencl_devices();
}

std::shared_ptr<std::byte[]> allocate_on_cuda(size_t bytes) {
  uint64_t address = 0;
  if (OnCuda()->cuMemAlloc_v2(&address, std::max<size_t>(bytes, 1)) != 0) return nullptr;
  return {reinterpret_cast<std::byte*>(address), [address](std::byte*) {
            const OnCuda cuda;
            // A kernel may still be using it.
            cuda->cuCtxSynchronize();
            cuda->cuMemFree_v2(address);
          }};
}

Tensor to_device(const Tensor& tensor, DeviceKind kind) {
  if (static_cast<DeviceKind>(tensor.device().type) == kind) return tensor;
  if (kind == DeviceKind::OpenCl) fail("a model on OpenCL takes its tensors on the CPU");
  const OnCuda cuda;
  Tensor copy;
  if (kind == DeviceKind::Cpu) {
    copy = Tensor(tensor.dtype(), tensor.shape());
    check_cuda(cuda->cuMemcpyDtoHAsync_v2(copy.data(), reinterpret_cast<uint64_t>(tensor.data()),
                                          copy.byte_size(), current_stream));
  } else {
    const auto memory = allocate_on_cuda(tensor.byte_size());
    if (!memory) fail("the GPU has no room for another {} bytes", tensor.byte_size());
    copy = Tensor(tensor.dtype(), tensor.shape(), memory.get(), memory, {INGOT_CUDA, 0});
    check_cuda(cuda->cuMemcpyHtoDAsync_v2(reinterpret_cast<uint64_t>(copy.data()), tensor.data(),
                                          copy.byte_size(), current_stream));
  }
  CudaStreamScope::synchronize();
  return copy;
}

CudaStreamScope::CudaStreamScope(void* stream) : outer_(std::exchange(current_stream, stream)) {}
CudaStreamScope::~CudaStreamScope() { current_stream = outer_; }
void* CudaStreamScope::current() { return current_stream; }
void CudaStreamScope::synchronize() { check_cuda(OnCuda()->cuStreamSynchronize(current_stream)); }

}  // namespace ingot
