// Windows below the portable runtime. emit/llvm/windows_library.cpp lists what it may import.
#include <malloc.h>
#include <windows.h>

#include "../../portable/artifact.h"
#include "../cpu_check.hpp"
#include "../pool.hpp"
#include "../program.hpp"
#include "../stop.hpp"

/// This is RtlGenRandom.
extern "C" BOOLEAN WINAPI SystemFunction036(void* bytes,
                                            ULONG count);  // NOLINT(readability-identifier-naming)

namespace ingot::embedded {
namespace {

void set_limits(IngotContext* context, const IngotLimits* limits) {
  if (!context) return;
  context->limits = limits ? *limits : IngotLimits{};
  MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
  GlobalMemoryStatusEx(&memory);
  if (context->limits.max_bytes == 0) context->limits.max_bytes = memory.ullTotalPhys;
}

IngotStatus open_context(IngotContext* context) {
  if (const char* complaint = cpu_complaint())
    return refuse_creation(INGOT_UNSUPPORTED_DEVICE, complaint);
  set_limits(context, nullptr);
  return INGOT_OK;
}

/// Those of the process's group of processors, which has at most 64.
int32_t usable_processors() {
  DWORD_PTR of_process = 0;
  DWORD_PTR of_system = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &of_process, &of_system);
  // A process whose threads are in several groups gets no mask.
  return of_process != 0 ? __builtin_popcountll(of_process)
                         : static_cast<int32_t>(GetActiveProcessorCount(0));
}

Arena allocate_lines(size_t bytes) {
  bytes = round_up(bytes, kSharingDistance);
  auto* data = static_cast<char*>(_aligned_malloc(bytes, kSharingDistance));
  return {data, data ? bytes : 0};
}

Fault run_function(Call* call) {
  IngotContext& context = *call->context;
  context.buffers[kWeights] =
      const_cast<unsigned char*>(chosen_program().weights) + call->function->weight_offset;
  StopWatcher watcher(*call);
  return watcher.explained(call->function->run(context.buffers, context.dims, 0, call));
}

constexpr Platform kWindows = {
    .open = open_context,
    .close = [](IngotContext*) {},
    .new_pool =
        [](int32_t threads) { return new_pool(threads > 0 ? threads : usable_processors()); },
    .allocate = allocate_lines,
    .release = [](Arena arena) { _aligned_free(arena.data); },
    .nanoseconds = now_in_nanoseconds,
    .add_entropy = [](uint64_t* seed) { return SystemFunction036(seed, sizeof *seed) != 0; },
    .run = run_function};

}  // namespace

extern "C" const IngotArtifact* embedded_entry() {
  static constinit Once once;
  static constinit IngotArtifact artifact = {};
  once([] {
    const Program& program = chosen_program();
    artifact = ARTIFACT(
        program.description, program.function_count,
        reinterpret_cast<const IngotFunctionInfo* const*>(program.functions), INGOT_CPU,
        [](IngotContext*, void*) {}, set_limits);
  });
  return &artifact;
}

}  // namespace ingot::embedded

constinit const Platform embedded_platform = ingot::embedded::kWindows;
