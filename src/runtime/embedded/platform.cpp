// Linux below the portable runtime, and the table of functions that an artifact hands out.
#include <unistd.h>

#include "../portable/artifact.h"
#include "cpu_check.hpp"
#include "device_call.hpp"
#include "forks.hpp"
#include "pages.hpp"
#include "pool.hpp"
#include "stop.hpp"
#include "thread_count.hpp"
#include "weights.hpp"

namespace ingot::embedded {
namespace {

void set_limits(IngotContext* context, const IngotLimits* limits) {
  if (!context) return;
  context->limits = limits ? *limits : IngotLimits{};
  // The system may promise more, and end the process once that is used.
  if (context->limits.max_bytes == 0)
    context->limits.max_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

void set_stream(IngotContext* context, void* stream) {
  if (context && context->device) static_cast<Device*>(context->device)->stream = stream;
}

IngotStatus open_context(IngotContext* context) {
  if (const char* complaint = cpu_complaint())
    return refuse_creation(INGOT_UNSUPPORTED_DEVICE, complaint);
  if (const char* complaint = weights_complaint())
    return refuse_creation(INGOT_INVALID_ARGUMENT, complaint);
  set_limits(context, nullptr);
  if (!chosen_program().device) return INGOT_OK;

  auto* device = allocate_zeroed<Device>();
  if (!device)
    return refuse_creation(INGOT_OUT_OF_MEMORY, "there is not enough memory for a context");
  context->device = device;
  const IngotStatus status = device->open(context->most.slots, context->error);
  context->device_id = device->id();
  if (status == INGOT_OK) return status;
  static constinit thread_local Message reason = {};
  reason = context->error;
  return refuse_creation(status, reason.text);
}

void close_context(IngotContext* context) {
  if (context->device) static_cast<Device*>(context->device)->close();
  free(context->device);
}

Fault run_function(Call* call) {
  if (const char* complaint = weights_complaint())
    return report(call, INGOT_INVALID_ARGUMENT, "%s", complaint);
  IngotContext& context = *call->context;
  if (context.device && device_of(*call).is_inherited())
    return report(call, INGOT_UNSUPPORTED_DEVICE, "%s", kDriverIsInherited);
  context.buffers[kWeights] = chosen_weights() + call->function->weight_offset;
  StopWatcher watcher(*call);
  return watcher.explained(context.device
                               ? run_on_device(*call)
                               : call->function->run(context.buffers, context.dims, 0, call));
}

}  // namespace

extern "C" const IngotArtifact* embedded_entry() {
  static constinit Once once;
  static constinit IngotArtifact artifact = {};
  once([] {
    static_assert(offsetof(Function, info) == 0);
    const Program& program = chosen_program();
    artifact =
        ARTIFACT(program.description, program.function_count,
                 reinterpret_cast<const IngotFunctionInfo* const*>(program.functions),
                 program.device ? program.device->device_type : INGOT_CPU, set_stream, set_limits);
  });
  return &artifact;
}

constexpr Platform kLinux = {
    .open = open_context,
    .close = close_context,
    .new_pool =
        [](int32_t threads) { return new_pool(threads > 0 ? threads : default_thread_count()); },
    .allocate = allocate_pages,
    .release = release_pages,
    .nanoseconds = now_in_nanoseconds,
    .add_entropy = [](uint64_t* seed) { return getentropy(seed, sizeof *seed) == 0; },
    .run = run_function};

}  // namespace ingot::embedded

constinit const Platform embedded_platform = ingot::embedded::kLinux;
