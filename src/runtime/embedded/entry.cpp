// The table of functions that an artifact hands out.
#include <string.h>

#include "call.hpp"
#include "cpu_check.hpp"
#include "pool.hpp"
#include "system.hpp"
#include "thread_count.hpp"
#include "weights.hpp"

namespace ingot::embedded {
namespace {

constinit thread_local const char* creation_error = "";

IngotStatus refuse(IngotStatus status, const char* reason) {
  creation_error = reason;
  return status;
}

IngotStatus create_pool(int32_t threads, IngotPool** pool) {
  if (!pool) return refuse(INGOT_INVALID_ARGUMENT, "the place for the new pool is NULL");
  *pool = nullptr;
  static_assert(kMaxThreads == 1024);
  if (threads < 0 || threads > kMaxThreads) {
    return refuse(INGOT_INVALID_ARGUMENT,
                  "the number of threads must be from 1 to 1024, or 0 for the default");
  }
  *pool = new_pool(threads > 0 ? threads : default_thread_count());
  return *pool ? INGOT_OK : refuse(INGOT_OUT_OF_MEMORY, "there is not enough memory for a pool");
}

IngotStatus create_context(const IngotContextOptions* given, IngotContext** result) {
  if (!result) return refuse(INGOT_INVALID_ARGUMENT, "the place for the new context is NULL");
  *result = nullptr;
  if (const char* complaint = cpu_complaint()) return refuse(INGOT_UNSUPPORTED_DEVICE, complaint);
  if (const char* complaint = weights_complaint()) return refuse(INGOT_INVALID_ARGUMENT, complaint);
  // A size of zero stands for that of the first version.
  if (given && given->struct_size != 0 && given->struct_size < sizeof(IngotContextOptions)) {
    return refuse(INGOT_INVALID_ARGUMENT, "struct_size must be sizeof(IngotContextOptions)");
  }
  const IngotContextOptions options = given ? *given : IngotContextOptions{};
  IngotPool* pool = options.pool;
  if (pool && (pool->threads < 1 || !pool->run)) {
    return refuse(INGOT_INVALID_ARGUMENT, "a pool must have at least 1 thread, and `run`");
  }
  IngotContext* context = new_context(options);
  if (!context) return refuse(INGOT_OUT_OF_MEMORY, "there is not enough memory for a context");
  if (const IngotStatus status = pool ? INGOT_OK : create_pool(options.threads, &pool)) {
    destroy_context(context);
    return status;
  }
  context->pool = pool;
  if (const IngotStatus status = chosen_program().device ? open_device(*context) : INGOT_OK) {
    static constinit thread_local char reason[sizeof(Message)];
    strcpy(reason, context->error.text());
    destroy_context(context);
    return refuse(status, reason);
  }
  *result = context;
  return INGOT_OK;
}

const char* last_error(const IngotContext* context) {
  return context ? context->error.text() : creation_error;
}

int32_t profile(const IngotContext* context, int32_t function, const IngotStepProfile** steps) {
  *steps = context && is_function(function) ? steps_of(*context, function) : nullptr;
  return *steps ? chosen_program().functions[function]->step_count : 0;
}

void set_stream(IngotContext* context, void* stream) {
  if (context) context->device.stream = stream;
}

void set_seed(IngotContext* context, uint64_t seed) {
  if (!context) return;
  context->has_seed = true;
  context->seed = seed;
  context->call_count = 0;
}

void set_call_count(IngotContext* context, uint64_t count) {
  if (context) context->call_count = count;
}

}  // namespace

const IngotArtifact* embedded_entry() {
  static constinit Once once;
  static constinit IngotArtifact artifact = {.struct_size = sizeof(IngotArtifact),
                                             .abi_version = INGOT_ABI_VERSION,

                                             .create_pool = create_pool,
                                             .create_context = create_context,
                                             .destroy_context = destroy_context,
                                             .call = call_function,
                                             .last_error = last_error,
                                             .profile = profile,
                                             .set_stream = set_stream,
                                             .set_limits = set_limits,
                                             .set_seed = set_seed,
                                             .set_call_count = set_call_count};
  once([] {
    static_assert(offsetof(Function, info) == 0);
    artifact.device_type =
        chosen_program().device ? chosen_program().device->device_type : INGOT_CPU;
    artifact.description = chosen_program().description;
    artifact.function_count = chosen_program().function_count;
    artifact.functions =
        reinterpret_cast<const IngotFunctionInfo* const*>(chosen_program().functions);
  });
  return &artifact;
}

}  // namespace ingot::embedded
