// The part of OpenCL 1.2 that Ingot uses. It is found at run time.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include "forks.hpp"

namespace ingot::embedded {

// clang-format off
#define INGOT_OPENCL_FUNCTIONS(X)                                                              \
  X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clCreateContext)                  \
  X(clReleaseContext) X(clCreateCommandQueue) X(clReleaseCommandQueue)                         \
  X(clCreateProgramWithSource) X(clBuildProgram) X(clGetProgramBuildInfo) X(clReleaseProgram)  \
  X(clCreateKernel) X(clReleaseKernel) X(clSetKernelArg) X(clCreateBuffer)                     \
  X(clReleaseMemObject) X(clEnqueueFillBuffer) X(clEnqueueCopyBuffer) X(clEnqueueWriteBuffer)  \
  X(clEnqueueReadBuffer) X(clEnqueueNDRangeKernel) X(clFinish)
// clang-format on

struct OpenClApi {
  static constexpr cl_uint kMost = 32;

#define INGOT_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  INGOT_OPENCL_FUNCTIONS(INGOT_DECLARE)
#undef INGOT_DECLARE

  /// GPUs come first.
  cl_device_id devices[kMost] = {};
  cl_uint device_count = 0;

  /// Returns why there is no device to use, or null.
  const char* open() {
    // The driver itself would not notice, and would wait forever.
    const OpenerNote note("ingot-opened-opencl-in-");
    if (note.names_another_process()) return kDriverIsInherited;
    // A tool such as Oclgrind puts its own functions into the process.
    const bool is_loaded = dlsym(RTLD_DEFAULT, "clGetPlatformIDs") != nullptr;
    void* library = dlopen(is_loaded ? nullptr : "libOpenCL.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library)
      return "there is no OpenCL driver (libOpenCL.so.1); install one, or compile for the CPU";
#define INGOT_FIND(name)                                          \
  name = reinterpret_cast<decltype(name)>(dlsym(library, #name)); \
  if (!(name)) return "the OpenCL driver is too old; install one for OpenCL 1.2 or later";
    INGOT_OPENCL_FUNCTIONS(INGOT_FIND)
#undef INGOT_FIND
    add_devices(CL_DEVICE_TYPE_GPU);
    add_devices(CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_ACCELERATOR);
    if (device_count == 0)
      return "OpenCL finds no device; install your GPU's driver for it, or PoCL";
    note.name_this_process();
    return nullptr;
  }

  template <typename T>
  T info(cl_device_id device, cl_device_info what) const {
    T value{};
    clGetDeviceInfo(device, what, sizeof value, &value, nullptr);
    return value;
  }

 private:
  void add_devices(cl_device_type types) {
    cl_platform_id platforms[kMost];
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(kMost, platforms, &platform_count) != CL_SUCCESS) return;
    for (cl_uint i = 0; i < platform_count && i < kMost; ++i) {
      cl_device_id found[kMost];
      cl_uint count = 0;
      if (clGetDeviceIDs(platforms[i], types, kMost, found, &count) != CL_SUCCESS) continue;
      for (cl_uint k = 0; k < count && k < kMost && device_count < kMost; ++k) {
        // A simulator claims every type.
        if (device_count == 0 || devices[device_count - 1] != found[k])
          devices[device_count++] = found[k];
      }
    }
  }
};

}  // namespace ingot::embedded
