#include "ingot/device.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <utility>

#include "base/check.hpp"
#include "runtime/cuda_driver.hpp"
#include "runtime/cuda_memory.hpp"
#include "runtime/embedded/forks.hpp"
#include "runtime/embedded/opencl_api.hpp"

namespace ingot {
namespace {

using embedded::CudaApi;
using embedded::OpenClApi;
using DeviceName = std::array<char, 256>;

thread_local void* current_stream = nullptr;

template <typename Api>
struct Opened : Api {
  const char* problem_here() const {
    return problem || opener == getpid() ? problem : embedded::kDriverIsInherited;
  }

  const char* problem = Api::open();
  pid_t opener = getpid();
};

template <typename Api>
const Opened<Api>& opened() {
  static const Opened<Api> api;
  return api;
}

/// The one that artifacts and PyTorch use.
void* primary_context(int id) {
  const CudaApi& api = cuda_api();
  static auto& contexts = *new std::vector<std::atomic<void*>>(api.device_count());
  if (id < 0 || id >= std::ssize(contexts))
    fail("there is no CUDA device {}; this machine has {}", id, contexts.size());
  if (!contexts[id]) {
    int device = 0;
    void* context = nullptr;
    check_cuda(api.cuDeviceGet(&device, id));
    check_cuda(api.cuDevicePrimaryCtxRetain(&context, device));
    contexts[id] = context;
  }
  return contexts[id];
}

std::vector<DeviceInfo> cuda_devices() {
  const CudaApi& api = opened<CudaApi>();
  std::vector<DeviceInfo> found;
  for (int i = 0; i < api.device_count(); ++i) {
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
                        : kind == DeviceKind::Cuda ? opened<CudaApi>().problem_here()
                                                   : opened<OpenClApi>().problem_here();
  return problem ? problem : "";
}

std::vector<DeviceInfo> devices(DeviceKind kind) {
  if (kind == DeviceKind::Cpu)
    return {{"the host", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), 0, false}};
  if (!why_no_device(kind).empty()) return {};
  return kind == DeviceKind::Cuda ? cuda_devices() : opencl_devices();
}

const CudaApi& cuda_api() {
  const auto& api = opened<CudaApi>();
  if (api.problem) fail("{}", api.problem);
  return api;
}

void check_cuda(int result) {
  if (result != 0) fail("the CUDA driver failed: {}", cuda_api().explain(result));
}

Tensor to_device(const Tensor& tensor, DeviceKind kind) {
  if (static_cast<DeviceKind>(tensor.device().type) == kind) {
    const bool is_there =
        kind == DeviceKind::Cpu || tensor.device().id == CudaDeviceScope::current();
    return is_there ? tensor : to_device(to_device(tensor, DeviceKind::Cpu), kind);
  }
  if (kind == DeviceKind::OpenCl) fail("a model on OpenCL takes its tensors on the CPU");
  const int id = kind == DeviceKind::Cpu ? tensor.device().id : CudaDeviceScope::current();
  const OnCuda cuda(id);
  Tensor copy;
  if (kind == DeviceKind::Cpu) {
    copy = Tensor(tensor.dtype(), tensor.shape());
    check_cuda(cuda->cuMemcpyDtoHAsync_v2(copy.data(), reinterpret_cast<uint64_t>(tensor.data()),
                                          copy.byte_size(), current_stream));
  } else {
    const auto memory = allocate_on_cuda(tensor.byte_size(), {id, current_stream});
    if (!memory) fail("the GPU has no room for another {} bytes", tensor.byte_size());
    copy = Tensor(tensor.dtype(), tensor.shape(), memory.get(), memory, {INGOT_CUDA, id});
    check_cuda(cuda->cuMemcpyHtoDAsync_v2(reinterpret_cast<uint64_t>(copy.data()), tensor.data(),
                                          copy.byte_size(), current_stream));
  }
  CudaStreamScope::synchronize();
  return copy;
}

// These fail once the process is ending, and so does what comes between them.
CudaDeviceScope::CudaDeviceScope(int id) { cuda_api().cuCtxPushCurrent_v2(primary_context(id)); }
CudaDeviceScope::~CudaDeviceScope() {
  void* popped = nullptr;
  opened<CudaApi>().cuCtxPopCurrent_v2(&popped);
}

int CudaDeviceScope::current() {
  return opened<CudaApi>().problem ? 0 : cuda_api().current_device();
}

CudaStreamScope::CudaStreamScope(void* stream) : outer_(std::exchange(current_stream, stream)) {}
CudaStreamScope::~CudaStreamScope() { current_stream = outer_; }
void* CudaStreamScope::current() { return current_stream; }
void CudaStreamScope::synchronize() {
  check_cuda(OnCuda(CudaDeviceScope::current())->cuStreamSynchronize(current_stream));
}

}  // namespace ingot
