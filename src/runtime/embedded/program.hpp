// What the embedded runtime adds to portable/program.h: programs for several CPUs, and for GPUs.
// Here every arena, and each worker's scratch memory, is 64-byte aligned.
#pragma once

#include "../portable/message.h"

namespace ingot::embedded {

class Driver;

struct DeviceCode {
  int32_t device_type;
  /// Returns null, and says why, if the code can't run here.
  Driver* (*open)(const DeviceCode& code, int32_t device_id, Message& error);
  /// The calling thread's device. Null if it is always the first.
  int32_t (*current_device)();
  /// Forms of the code, each as its count of words and then those, which end with a NUL. A count of
  /// 0 ends the list.
  const uint64_t* images;
  /// As in "sm_80, sm_90".
  const char* levels;
  int64_t weight_bytes;
  int32_t kernel_count;
  int32_t kernels_can_fail;
};

struct Program {
  /// The CpuFeatures that the code uses.
  uint64_t cpu_features;
  int32_t function_count;
  const Function* const* functions;
  const char* description;
  const unsigned char* weights;
  /// The same model for a lesser CPU, or null.
  const Program* fallback;
  /// Null if the kernels run on the CPU.
  const DeviceCode* device;
};

/// The first program that this CPU can run, or else the last.
const Program& chosen_program();

extern "C" {

/// Defined by the compiler.
extern const Program embedded_program;

// The functions of portable/program.h for a GPU, where the slots hold addresses on the device.
Fault embedded_device_reserve(Call* call, int64_t arena, int64_t bytes, int64_t kept);
Fault embedded_device_recall(Call* call, int64_t arena, int64_t bytes, int32_t resumes);
Fault embedded_device_commit(Call* call);
Fault embedded_device_provide(Call* call, int32_t output, const int64_t* shape);
Fault embedded_device_invoke(Call* call, int32_t step, const IngotOpLibrary* (*library)(),
                             const char* name, int32_t count, void* const* data, int64_t* layout,
                             Fault place);
/// It holds for the next launch only.
Fault embedded_device_reserve_scratch(Call* call, int64_t bytes);
/// `words` are the buffers' addresses and then the dimensions that the kernel reads. The kernel may
/// run later, so its fault comes from a later call.
Fault embedded_device_launch(Call* call, int32_t step, int32_t kernel, int32_t threads,
                             int32_t shared_bytes, const uint64_t* words, int32_t buffer_count,
                             int32_t dim_count, int64_t tasks, int64_t flops, int64_t bytes,
                             Fault first_fault);
/// Waits for the launches so far, and copies from the device.
Fault embedded_device_fetch(Call* call, void* to, const void* from, int64_t bytes);

Driver* embedded_open_cuda(const DeviceCode& code, int32_t device_id, Message& error);
int32_t embedded_current_cuda_device();
Driver* embedded_open_opencl(const DeviceCode& code, int32_t device_id, Message& error);

/// The operators of ops/collectives.hpp. Only the first need MPI.
const IngotOpLibrary* embedded_collectives();
const IngotOpLibrary* embedded_rank();
}

}  // namespace ingot::embedded
