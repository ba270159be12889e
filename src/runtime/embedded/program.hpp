// What generated code and the runtime inside an artifact know of each other. Both are linked by
// one compiler, so unlike abi.h this may change.
#pragma once

#include <stdint.h>

#include "ingot/abi.h"

namespace ingot::embedded {

struct Call;

/// Generated functions return 0, or the number (from 1) of the message that says what went wrong.
using Fault = int32_t;

/// Computes one task of a step. `scratch` is the worker's own, 64-byte aligned.
using Kernel = Fault (*)(void* const* buffers, const int64_t* dims, int64_t task, void* scratch);

/// What `Function::plan` writes. The sizes of every axis of every output follow.
enum PlanSlot : int32_t { kArenaBytes, kScratchBytesPerWorker, kFirstOutputSize };

/// The buffers that `Function::run` takes. The inputs follow, then the outputs.
enum RunSlot : int32_t { kWeights, kArena, kFirstTensor };

/// No dimension of an input may be larger; the compiler's proofs rely on it.
inline constexpr int64_t kMaxDim = INT32_MAX;

struct Function {
  IngotFunctionInfo info;
  /// The sizes that are chosen at run time.
  int32_t dim_count;
  int32_t step_count;
  const char* const* dim_names;
  /// For every axis of every input in turn: which dimension it is, or -1 if its size is fixed.
  const int32_t* input_dims;
  const char* const* messages;
  /// Checks the dimensions and writes the PlanSlots to `buffers[0]`. The last two are unused.
  Fault (*plan)(void* const* buffers, const int64_t* dims, int64_t, void*);
  /// Launches the steps. The arena is 64-byte aligned. The third argument is unused.
  Fault (*run)(void* const* buffers, const int64_t* dims, int64_t, Call* call);
};

struct Program {
  /// The CpuFeatures that the code uses.
  uint64_t cpu_features;
  int32_t function_count;
  const Function* const* functions;
};

extern "C" {

/// Defined by the compiler.
extern const Program embedded_program;
extern const char embedded_description[];
extern const unsigned char embedded_weights[];

/// Runs tasks 0 to `tasks` - 1 (perhaps none) of a step. Returns the kernel's own Fault from the
/// lowest task that failed, or 0. `flops` and `bytes` are added to the step's profile.
Fault embedded_launch(Call* call, int32_t step, Kernel kernel, void* const* buffers, int64_t tasks,
                      int64_t flops, int64_t bytes);

/// The linker exports this one function, as `ingot_<name>`.
const IngotArtifact* embedded_entry();
}

}  // namespace ingot::embedded
