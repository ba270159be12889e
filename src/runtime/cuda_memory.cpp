#include "runtime/cuda_memory.hpp"

#include <algorithm>

#include "runtime/cuda_driver.hpp"

namespace ingot {
namespace {

using embedded::CudaApi;

struct FreeOnCuda {
  CudaStream stream;

  void operator()(std::byte* address) const {
    const OnCuda cuda(stream.device);
    // A kernel may still be using it.
    cuda->cuCtxSynchronize();
    cuda->cuMemFree_v2(reinterpret_cast<uint64_t>(address));
  }
};

void* event_at_end_of(const OnCuda& cuda, void* stream) {
  void* event = nullptr;
  check_cuda(cuda->cuEventCreate(&event, CudaApi::kEventWithoutTiming));
  const int result = cuda->cuEventRecord(event, stream);
  if (result != 0) cuda->cuEventDestroy_v2(event);
  check_cuda(result);
  return event;
}

}  // namespace

bool CudaStream::is_captured() const { return handle && OnCuda(device)->is_captured(handle); }

void CudaStream::follow(void* other) const {
  const OnCuda cuda(device);
  // A capture can't wait for what is outside it, and whoever starts one has waited for that.
  if (cuda->is_captured(handle) != cuda->is_captured(other)) return;
  void* event = event_at_end_of(cuda, other);
  const int result = cuda->cuStreamWaitEvent(handle, event, 0);
  cuda->cuEventDestroy_v2(event);
  check_cuda(result);
}

std::shared_ptr<std::byte[]> allocate_on_cuda(size_t bytes, CudaStream stream) {
  uint64_t address = 0;
  if (OnCuda(stream.device)->cuMemAlloc_v2(&address, std::max<size_t>(bytes, 1)) != 0)
    return nullptr;
  return {reinterpret_cast<std::byte*>(address), FreeOnCuda{stream}};
}

bool belongs_to(const std::shared_ptr<const void>& memory, CudaStream stream) {
  const auto* own = std::get_deleter<FreeOnCuda>(memory);
  return own && own->stream == stream;
}

InFlight::~InFlight() {
  for (const Held& x : held_) OnCuda(x.stream.device)->cuEventDestroy_v2(x.event);
}

void InFlight::hold(std::shared_ptr<const void> owner, CudaStream stream) {
  if (stream.is_captured()) return;
  held_.push_back(
      {std::move(owner), stream, event_at_end_of(OnCuda(stream.device), stream.handle)});
}

void InFlight::release_finished() {
  // An owner's destructor may come back here, so they go last.
  std::vector<std::shared_ptr<const void>> finished;
  std::vector<CudaStream> busy;
  std::erase_if(held_, [&](Held& x) {
    if (std::ranges::count(busy, x.stream) > 0) return false;
    const OnCuda cuda(x.stream.device);
    if (cuda->cuEventQuery(x.event) == CudaApi::kNotReady) {
      busy.push_back(x.stream);
      return false;
    }
    cuda->cuEventDestroy_v2(x.event);
    finished.push_back(std::move(x.owner));
    return true;
  });
}

}  // namespace ingot
