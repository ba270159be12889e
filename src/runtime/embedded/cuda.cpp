#include <string.h>

#include "cuda_api.hpp"
#include "driver.hpp"
#include "system.hpp"

namespace ingot::embedded {

/// A chain of kernels as a graph.
struct Replay {
  void* graph;
  void* executable;
  void** nodes;
  /// What the nodes are set to.
  Arena launches;
  size_t count;
  size_t bytes;
};

namespace {

class CudaDriver final : public Driver {
 public:
  void open(const DeviceCode& code, int32_t device_id) {
    if (const char* problem = api_.open()) return fail(INGOT_UNSUPPORTED_DEVICE, "%s", problem);
    check(api_.cuDeviceGet(&device_, device_id));
    if (!check(api_.cuDevicePrimaryCtxRetain(&context_, device_))) return;
    enter(nullptr);
    load(code);
    leave();
  }

  void close() override {
    if (module_) {
      enter(nullptr);
      api_.cuModuleUnload(module_);
      leave();
    }
    if (context_) api_.cuDevicePrimaryCtxRelease_v2(device_);
    free(kernels_);
    free(this);
  }

  void enter(void* stream) override {
    stream_ = stream;
    check(api_.cuCtxPushCurrent_v2(context_));
    is_captured = api_.is_captured(stream);
    // Any stream's capture would otherwise forbid this thread to allocate.
    capture_mode_ = CudaApi::kRelaxedCapture;
    api_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
  }
  void leave() override {
    api_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
    void* popped = nullptr;
    api_.cuCtxPopCurrent_v2(&popped);
  }

  DeviceAddress allocate(size_t bytes) override {
    DeviceAddress address = 0;
    const int result = api_.cuMemAlloc_v2(&address, bytes);
    if (result == CudaApi::kOutOfMemory) fail_to_allocate(bytes);
    return check(result) ? address : 0;
  }
  void release(DeviceAddress address) override { api_.cuMemFree_v2(address); }
  void clear(DeviceAddress to, size_t bytes) override {
    check(api_.cuMemsetD8Async(to, 0, bytes, stream_));
  }
  void copy(DeviceAddress to, DeviceAddress from, size_t bytes) override {
    check(api_.cuMemcpyDtoDAsync_v2(to, from, bytes, stream_));
  }
  void upload(DeviceAddress to, const void* from, size_t bytes) override {
    if (reaches_host()) check(api_.cuMemcpyHtoDAsync_v2(to, from, bytes, stream_));
  }
  void download(void* to, DeviceAddress from, size_t bytes) override {
    if (reaches_host()) check(api_.cuMemcpyDtoHAsync_v2(to, from, bytes, stream_));
  }

  void run(KernelLaunches launches, Replay** replay) override {
    if (is_captured) replay = nullptr;
    if (replay && !(*replay && update(**replay, launches))) {
      forget(*replay);
      *replay = record(launches);
    }
    if (replay && *replay) {
      check(api_.cuGraphLaunch((*replay)->executable, stream_));
      return;
    }
    const KernelLaunch* launch = launches.first;
    for (size_t i = 0; i < launches.count && status == INGOT_OK; ++i, launch = launch->next()) {
      const CudaKernelNode node = describe(*launch);
      constexpr CudaLaunchAttribute kMayStartEarly{6, {1}};
      const CudaLaunch config{{launch->blocks, 1, 1}, {launch->threads, 1, 1},
                              node.shared_bytes,      stream_,
                              &kMayStartEarly,        kernels_await_each_other_};
      check(api_.cuLaunchKernelEx(&config, node.function, node.parameters, nullptr));
    }
  }

  void forget(Replay* replay) override {
    if (!replay) return;
    if (replay->executable) api_.cuGraphExecDestroy(replay->executable);
    if (replay->graph) api_.cuGraphDestroy(replay->graph);
    release_arena(&replay->launches);
    free(replay->nodes);
    free(replay);
  }

  void wait() override {
    if (reaches_host()) check(api_.cuStreamSynchronize(stream_));
  }
  void wait_for_all_streams() override { check(api_.cuCtxSynchronize()); }

  void mark(Mark*& mark) override {
    if (mark ||
        check(api_.cuEventCreate(reinterpret_cast<void**>(&mark), CudaApi::kEventWithoutTiming)))
      check(api_.cuEventRecord(mark, stream_));
  }
  void follow(Mark* mark) override { check(api_.cuStreamWaitEvent(stream_, mark, 0)); }
  void forget(Mark* mark) override { api_.cuEventDestroy_v2(mark); }

 private:
  bool reaches_host() {
    if (is_captured)
      fail(INGOT_INVALID_ARGUMENT,
           "the stream is being captured, but this call needs the host; keep all its tensors on "
           "the device, and let no size or branch depend on their elements");
    return !is_captured;
  }

  bool check(int result) {
    if (result != 0)
      fail(result == CudaApi::kOutOfMemory ? INGOT_OUT_OF_MEMORY : INGOT_DEVICE_FAILURE,
           "the CUDA driver failed: %s", api_.explain(result));
    return result == 0;
  }

  void load(const DeviceCode& code) {
    int result = 0;
    for (const uint64_t* image = code.images; *image != 0; image += 1 + *image) {
      result = api_.cuModuleLoadData(&module_, image + 1);
      if (result == 0 || result == CudaApi::kOutOfMemory) break;
    }
    if (result != 0) {
      module_ = nullptr;
      if (result == CudaApi::kOutOfMemory) check(result);
      const int32_t level = api_.level_of(device_);
      return fail(
          INGOT_UNSUPPORTED_DEVICE, "the artifact is for %s, and this GPU is sm_%d (%s); %s",
          code.levels, level, api_.explain(result),
          level < 80 ? "Ingot needs sm_80 or later"
                     : "compile the model for this one, with a toolkit no newer than the driver");
    }
    kernels_ = allocate_zeroed<void*>(code.kernel_count);
    if (!kernels_) return fail(INGOT_OUT_OF_MEMORY, "there is not enough memory for a context");
    Message name;
    for (int32_t i = 0; i < code.kernel_count; ++i) {
      say(cleared(&name), "k%d", i);
      if (check(api_.cuModuleGetFunction(&kernels_[i], module_, name.text))) prepare(kernels_[i]);
    }
  }

  void prepare(void* kernel) {
    constexpr int kMostSharedBytesOfBlock = 97;
    constexpr int kPtxLevel = 5;
    constexpr int kSharedBytesLimit = 8;
    int level = 0;
    check(api_.cuDeviceGetAttribute(&most_shared_bytes_, kMostSharedBytesOfBlock, device_));
    check(api_.cuFuncSetAttribute(kernel, kSharedBytesLimit, most_shared_bytes_));
    check(api_.cuFuncGetAttribute(&level, kPtxLevel, kernel));
    kernels_await_each_other_ = level >= 90 && api_.cuGraphAddDependencies_v2;
  }

  /// Valid until the next.
  CudaKernelNode describe(const KernelLaunch& launch) {
    if (launch.shared_bytes() > most_shared_bytes_)
      fail(INGOT_UNSUPPORTED_DEVICE,
           "the artifact needs more shared memory than this GPU has; compile the model for sm_%d",
           api_.level_of(device_));
    for (int i = 0; i < launch.parameter_count; ++i)
      parameters_[i] = const_cast<uint64_t*>(&launch.parameters()[i]);
    return {kernels_[launch.kernel],
            {launch.blocks, 1, 1},
            {launch.threads, 1, 1},
            launch.shared_bytes(),
            parameters_};
  }

  /// Gives null if the driver can't; then the kernels are launched one by one.
  Replay* record(KernelLaunches launches) {
    auto* replay = allocate_zeroed<Replay>();
    if (!replay) return nullptr;
    replay->nodes = allocate_zeroed<void*>(launches.count);
    bool is_fine = replay->nodes && reserve_arena(&replay->launches, launches.bytes, 0) &&
                   api_.cuGraphCreate(&replay->graph, 0) == 0;
    const KernelLaunch* launch = launches.first;
    for (size_t i = 0; i < launches.count && is_fine; ++i, launch = launch->next()) {
      const CudaKernelNode node = describe(*launch);
      void** own = &replay->nodes[i];
      const bool follows = i > 0 && !kernels_await_each_other_;
      constexpr CudaEdge kMayStartEarly{.from_port = 1, .type = 1};
      is_fine =
          api_.cuGraphAddKernelNode(own, replay->graph, follows ? own - 1 : nullptr, follows,
                                    &node) == 0 &&
          (i == 0 || follows ||
           api_.cuGraphAddDependencies_v2(replay->graph, own - 1, own, &kMayStartEarly, 1) == 0);
    }
    if (!is_fine || api_.cuGraphInstantiateWithFlags(&replay->executable, replay->graph, 0) != 0) {
      forget(replay);
      return nullptr;
    }
    memcpy(replay->launches.data, launches.first, launches.bytes);
    replay->count = launches.count;
    replay->bytes = launches.bytes;
    return replay;
  }

  /// Tensors at other addresses, or of other sizes, change only the nodes that see them. Returns
  /// false if the kernels differ.
  bool update(Replay& replay, KernelLaunches launches) {
    if (replay.count != launches.count || replay.bytes != launches.bytes) return false;
    char* known = replay.launches.data;
    const KernelLaunch* launch = launches.first;
    for (size_t i = 0; i < launches.count; ++i, known += launch->bytes(), launch = launch->next()) {
      if (memcmp(known, launch, launch->bytes()) == 0) continue;
      const CudaKernelNode node = describe(*launch);
      if (reinterpret_cast<KernelLaunch*>(known)->kernel != launch->kernel ||
          api_.cuGraphExecKernelNodeSetParams(replay.executable, replay.nodes[i], &node) != 0)
        return false;
      memcpy(known, launch, launch->bytes());
    }
    return true;
  }

  CudaApi api_;
  int device_ = 0;
  void* context_ = nullptr;
  void* module_ = nullptr;
  void** kernels_ = nullptr;
  int most_shared_bytes_ = 0;
  /// Then each may start before the last is done.
  bool kernels_await_each_other_ = false;
  void* stream_ = nullptr;
  /// The thread's own, while it is here.
  int capture_mode_ = 0;
  void* parameters_[kMostKernelParameters] = {};
};

}  // namespace

int32_t embedded_current_cuda_device() {
  CudaApi api;
  return api.open() ? 0 : api.current_device();
}

Driver* embedded_open_cuda(const DeviceCode& code, int32_t device_id, Message& error) {
  return open_driver<CudaDriver>(code, device_id, error);
}

}  // namespace ingot::embedded
