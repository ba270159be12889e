// The part of CUDA's driver API that Ingot uses. It is found at run time, so building Ingot needs
// no toolkit, and running it no driver.
#pragma once

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#include "forks.hpp"

namespace ingot::embedded {

/// CUDA_KERNEL_NODE_PARAMS_v1.
struct CudaKernelNode {
  void* function;
  unsigned blocks[3];
  unsigned threads[3];
  unsigned shared_bytes;
  void** parameters;
  void** extra;
};

/// CUlaunchAttribute.
struct CudaLaunchAttribute {
  int id;
  alignas(8) int value[16];
};

/// CUlaunchConfig.
struct CudaLaunch {
  unsigned blocks[3];
  unsigned threads[3];
  unsigned shared_bytes;
  void* stream;
  const CudaLaunchAttribute* attributes;
  unsigned attribute_count;
};

/// CUgraphEdgeData.
struct CudaEdge {
  unsigned char from_port;
  unsigned char to_port;
  unsigned char type;
  unsigned char reserved[5];
};

// Every handle is a void*, and every address on the device a uint64_t.
#define INGOT_CUDA_FUNCTIONS(X)                                                       \
  X(cuInit, unsigned)                                                                 \
  X(cuGetErrorString, int, const char**)                                              \
  X(cuDeviceGetCount, int*)                                                           \
  X(cuDeviceGet, int*, int)                                                           \
  X(cuDeviceGetName, char*, int, int)                                                 \
  X(cuDeviceGetAttribute, int*, int, int)                                             \
  X(cuDeviceTotalMem_v2, size_t*, int)                                                \
  X(cuDevicePrimaryCtxRetain, void**, int)                                            \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                \
  X(cuCtxPushCurrent_v2, void*)                                                       \
  X(cuCtxPopCurrent_v2, void**)                                                       \
  X(cuCtxGetDevice, int*)                                                             \
  X(cuCtxSynchronize)                                                                 \
  X(cuModuleLoadData, void**, const void*)                                            \
  X(cuModuleUnload, void*)                                                            \
  X(cuModuleGetFunction, void**, void*, const char*)                                  \
  X(cuFuncGetAttribute, int*, int, void*)                                             \
  X(cuFuncSetAttribute, void*, int, int)                                              \
  X(cuMemAlloc_v2, uint64_t*, size_t)                                                 \
  X(cuMemFree_v2, uint64_t)                                                           \
  X(cuMemsetD8Async, uint64_t, unsigned char, size_t, void*)                          \
  X(cuMemcpyDtoDAsync_v2, uint64_t, uint64_t, size_t, void*)                          \
  X(cuMemcpyHtoDAsync_v2, uint64_t, const void*, size_t, void*)                       \
  X(cuMemcpyDtoHAsync_v2, void*, uint64_t, size_t, void*)                             \
  X(cuStreamSynchronize, void*)                                                       \
  X(cuStreamWaitEvent, void*, void*, unsigned)                                        \
  X(cuStreamIsCapturing, void*, int*)                                                 \
  X(cuThreadExchangeStreamCaptureMode, int*)                                          \
  X(cuEventCreate, void**, unsigned)                                                  \
  X(cuEventRecord, void*, void*)                                                      \
  X(cuEventQuery, void*)                                                              \
  X(cuEventDestroy_v2, void*)                                                         \
  X(cuLaunchKernelEx, const CudaLaunch*, void*, void**, void**)                       \
  X(cuGraphCreate, void**, unsigned)                                                  \
  X(cuGraphDestroy, void*)                                                            \
  X(cuGraphAddKernelNode, void**, void*, void* const*, size_t, const CudaKernelNode*) \
  X(cuGraphInstantiateWithFlags, void**, void*, unsigned long long)                   \
  X(cuGraphExecKernelNodeSetParams, void*, void*, const CudaKernelNode*)              \
  X(cuGraphExecDestroy, void*)                                                        \
  X(cuGraphLaunch, void*, void*)

struct CudaApi {
  static constexpr int kOutOfMemory = 2;
  static constexpr int kNotReady = 600;
  static constexpr unsigned kEventWithoutTiming = 2;
  /// In this mode of capture, a thread may allocate memory and look at events.
  static constexpr int kRelaxedCapture = 2;

#define INGOT_DECLARE(name, ...) int (*name)(__VA_ARGS__) = nullptr;
  INGOT_CUDA_FUNCTIONS(INGOT_DECLARE)
#undef INGOT_DECLARE
  /// Null before CUDA 12.3.
  int (*cuGraphAddDependencies_v2)(void*, void* const*, void* const*, const CudaEdge*,
                                   size_t) = nullptr;

  /// Returns why there is no device to use, or null.
  const char* open() {
    constexpr int kStubLibrary = 34;
    constexpr int kNoDevice = 100;
    constexpr const char* kNoDriver =
        "there is no CUDA driver (libcuda.so.1); install NVIDIA's driver, or compile for the CPU";
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library) return kNoDriver;
#define INGOT_FIND(name, ...)                                     \
  name = reinterpret_cast<decltype(name)>(dlsym(library, #name)); \
  if (!(name)) return "the CUDA driver is too old; install one for CUDA 12 or later";
    INGOT_CUDA_FUNCTIONS(INGOT_FIND)
#undef INGOT_FIND
    cuGraphAddDependencies_v2 = reinterpret_cast<decltype(cuGraphAddDependencies_v2)>(
        dlsym(library, "cuGraphAddDependencies_v2"));
    const int result = cuInit(0);
    if (result == kStubLibrary) return kNoDriver;
    if (result != 0 && result != kNoDevice) return explain(result);
    return result == 0 && device_count() > 0
               ? nullptr
               : "the CUDA driver finds no device; check nvidia-smi and CUDA_VISIBLE_DEVICES";
  }

  const char* explain(int result) const {
    // Every use follows `cuInit`, so this is the driver's answer in the child of a fork.
    constexpr int kNotInitialized = 3;
    if (result == kNotInitialized) return kDriverIsInherited;
    const char* text = nullptr;
    return cuGetErrorString(result, &text) == 0 ? text : "an unknown error";
  }

  int device_count() const {
    int count = 0;
    return cuDeviceGetCount(&count) == 0 ? count : 0;
  }

  /// That of this thread's current context, or else 0.
  int current_device() const {
    int device = 0;
    return cuCtxGetDevice(&device) == 0 ? device : 0;
  }

  bool is_captured(void* stream) const {
    int status = 0;
    return stream && cuStreamIsCapturing(stream, &status) == 0 && status != 0;
  }

  /// The compute capability, such as 90.
  int level_of(int device) const {
    constexpr int kMajor = 75;
    constexpr int kMinor = 76;
    int major = 0;
    int minor = 0;
    cuDeviceGetAttribute(&major, kMajor, device);
    cuDeviceGetAttribute(&minor, kMinor, device);
    return 10 * major + minor;
  }
};

}  // namespace ingot::embedded
