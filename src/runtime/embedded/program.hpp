// What generated code and the runtime inside an artifact know of each other. Both are linked by
// one compiler, so unlike abi.h this may change.
#pragma once

#include <stdint.h>

#include "ingot/op_abi.h"

namespace ingot::embedded {

struct Call;
class Driver;
class Message;

/// Generated functions return 0, or the number (from 1) of the message that says what went wrong.
using Fault = int32_t;
/// The runtime has said what went wrong itself.
inline constexpr Fault kReported = -1;

/// Computes one task of a step. `scratch` is the worker's own, 64-byte aligned.
using Kernel = Fault (*)(void* const* buffers, const int64_t* dims, int64_t task, void* scratch);

/// The buffers that `Function::run` takes. The inputs follow, then the outputs, then the arenas.
enum RunSlot : int32_t { kWeights, kFirstTensor };

/// No dimension of an input may be larger; the compiler's proofs rely on it.
inline constexpr int64_t kMaxDim = INT32_MAX;

struct Function {
  IngotFunctionInfo info;
  /// The sizes that are chosen at run time. The inputs give the first of them, and `run` the
  /// others.
  int32_t dim_count;
  int32_t input_dim_count;
  int32_t step_count;
  int32_t arena_count;
  const char* const* dim_names;
  /// For every axis of every input in turn: which dimension it is, or -1 if its size is fixed.
  const int32_t* input_dims;
  const char* const* messages;
  /// Launches the steps. The third argument is unused.
  Fault (*run)(void* const* buffers, int64_t* dims, int64_t, Call* call);
  /// Where its weights start among the program's.
  int64_t weight_offset;
  /// The same for its kernels on a GPU.
  int32_t kernel_offset;
  /// For each input, whether it is written to.
  const bool* is_written;
  /// The dimensions after the inputs' are then the key of loops::Program::draws.
  bool draws;
  /// For each output, the input whose memory it may have, or -1. Null stands for none.
  const int32_t* may_share;
};

struct DeviceCode {
  int32_t device_type;
  /// Returns null, and says why, if the code can't run here.
  Driver* (*open)(const DeviceCode& code, Message& error);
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
/// Points an arena's slot to at least `bytes`, 64-byte aligned. The first `kept` stay as they were.
Fault embedded_reserve(Call* call, int64_t arena, int64_t bytes, int64_t kept);

/// Points an arena's slot to the context's state, which is zeros at first, and sets the dimension
/// `resumes` as loops::Recall says.
Fault embedded_recall(Call* call, int64_t arena, int64_t bytes, int32_t resumes);

/// The call is about to change the state, so it can't be stopped any more.
Fault embedded_commit(Call* call);

/// Gives each worker at least `bytes` of scratch memory.
Fault embedded_reserve_scratch(Call* call, int64_t bytes);

/// Points an output's slot to the caller's memory for a tensor of this shape.
Fault embedded_provide(Call* call, int32_t output, const int64_t* shape);

/// Runs tasks 0 to `tasks` - 1 (perhaps none) of a step. Returns the kernel's own Fault from the
/// lowest task that failed, or 0. `flops` and `bytes` are added to the step's profile.
Fault embedded_launch(Call* call, int32_t step, Kernel kernel, void* const* buffers, int64_t tasks,
                      int64_t flops, int64_t bytes);

/// For a kernel that may run long: whether the call that gave it `dims` is to go on.
bool embedded_goes_on(const int64_t* dims);

/// Runs a user's operator. `layout` is that of loops::Invoke, and `place` the number of the message
/// that names the model's node.
Fault embedded_invoke(Call* call, int32_t step, const IngotOpLibrary* (*library)(),
                      const char* name, int32_t count, void* const* data, int64_t* layout,
                      Fault place);

// The same for a GPU, where the slots hold addresses on the device.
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
                             const uint64_t* words, int32_t buffer_count, int32_t dim_count,
                             int64_t tasks, int64_t flops, int64_t bytes, Fault first_fault);
/// Waits for the launches so far, and copies from the device.
Fault embedded_device_fetch(Call* call, void* to, const void* from, int64_t bytes);

Driver* embedded_open_cuda(const DeviceCode& code, Message& error);
Driver* embedded_open_opencl(const DeviceCode& code, Message& error);

/// The operators of ops/collectives.hpp. Only the first need MPI.
const IngotOpLibrary* embedded_collectives();
const IngotOpLibrary* embedded_rank();

/// The linker exports this one function, as `ingot_<name>`.
const IngotArtifact* embedded_entry();
}

}  // namespace ingot::embedded
