// Stands in for the part of CUDA's runtime with which PyTorch keeps and copies tensors, if
// LD_PRELOAD names it. PyTorch's own kernels can't run.
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <utility>

extern "C" {

int cuDeviceGetCount(int* count);
int cuDeviceGetAttribute(int* value, int which, int device);
int cuDeviceTotalMem_v2(size_t* bytes, int device);
int cuCtxGetDevice(int* device);
int cuCtxSetCurrent(uintptr_t context);
int cuCtxSynchronize();
int cuStreamSynchronize(void* stream);
int cuThreadExchangeStreamCaptureMode(int* mode);
int cuMemAlloc_v2(void** address, size_t bytes);
int cuMemFree_v2(void* address);
int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes, void* stream);
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void* stream);
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void* stream);

}  // extern "C"

namespace {

thread_local cudaError_t last_error;

/// As the real one does, it gives a thread the first device's context, unless that has one.
template <typename... Parameters, typename... Arguments>
cudaError_t call(int (*driver)(Parameters...), Arguments... arguments) {
  if (int device = 0; cuCtxGetDevice(&device) != 0) cuCtxSetCurrent(1);
  return static_cast<cudaError_t>(driver(arguments...));
}

}  // namespace

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
extern "C" cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t) {
  return last_error = cudaErrorNoKernelImageForDevice;
}

cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return call(cuDeviceGetCount, count); }
cudaError_t cudaGetDevice(int* device) { return call(cuCtxGetDevice, device); }
cudaError_t cudaSetDevice(int device) { return call(cuCtxSetCurrent, device + 1); }
cudaError_t cudaDeviceSynchronize() { return call(cuCtxSynchronize); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {.name = "Fake", .warpSize = 32, .multiProcessorCount = 132};
  call(cuDeviceGetAttribute, &properties->major, cudaDevAttrComputeCapabilityMajor, device);
  call(cuDeviceGetAttribute, &properties->minor, cudaDevAttrComputeCapabilityMinor, device);
  return call(cuDeviceTotalMem_v2, &properties->totalGlobalMem, device);
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  int mode = cudaStreamCaptureModeRelaxed;
  cuThreadExchangeStreamCaptureMode(&mode);
  const cudaError_t result = call(cuMemAlloc_v2, address, bytes);
  cuThreadExchangeStreamCaptureMode(&mode);
  return result;
}
cudaError_t cudaFree(void* address) { return address ? call(cuMemFree_v2, address) : cudaSuccess; }
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call(kind == cudaMemcpyHostToDevice   ? cuMemcpyHtoDAsync_v2
              : kind == cudaMemcpyDeviceToHost ? cuMemcpyDtoHAsync_v2
                                               : cuMemcpyDtoDAsync_v2,
              to, from, bytes, stream);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return *least = 0, *greatest = -1, cudaSuccess;
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  static std::atomic<uintptr_t> next = 1024;
  return *stream = reinterpret_cast<cudaStream_t>(next += 16), cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return call(cuStreamSynchronize, stream); }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long*, cudaGraph_t*, const cudaGraphNode_t**,
                                     const cudaGraphEdgeData**, size_t*) {
  return cudaStreamIsCapturing(stream, status);
}
