#include "call.hpp"

#include <string.h>
#include <unistd.h>

#include "system.hpp"
#include "tensors.hpp"
#include "weights.hpp"

namespace ingot::embedded {
namespace {

bool check_count(Message& error, const char* role, const IngotTensorInfo* infos, int32_t expected,
                 const IngotTensor* tensors, int32_t count) {
  if (!tensors) count = 0;
  if (count == expected) return true;
  error.clear() << "expected " << expected << " " << role << (expected == 1 ? "" : "s")
                << ", but got " << count;
  for (int32_t i = 0; i < expected; ++i) {
    error << (i == 0 ? "; the model has '" : ", '") << Name{infos[i].name} << "' " << infos[i];
  }
  return false;
}

/// Adds the values of the inputs' dimensions, and of the others that the cause names.
[[gnu::cold]] void explain(const Call& call, const char* cause) {
  const Function& function = call.function;
  Message& error = call.context.error.clear() << cause;
  int shown = 0;
  for (int32_t dim = 0; dim < function.dim_count; ++dim) {
    const char* name = function.dim_names[dim];
    if (dim >= function.input_dim_count && !strstr(cause, name)) continue;
    error << (shown++ == 0 ? " (" : ", ") << Name{name} << "=" << call.dims[dim];
  }
  if (shown > 0) error << ")";
}

[[gnu::cold]] Fault out_of_memory(Call& call) {
  explain(call, "there is not enough memory for the model's intermediate values");
  call.status = INGOT_OUT_OF_MEMORY;
  return kReported;
}

void*& slot_of_arena(const Call& call, int64_t arena) {
  const IngotFunctionInfo& info = call.function.info;
  return call.context.buffers[kFirstTensor + info.input_count + info.output_count + arena];
}

/// Entropy is taken for each call, so that no fork or snapshot of the process repeats another's.
bool bind_random_key(IngotContext& context, int64_t* digits) {
  if (!context.has_seed && getentropy(&context.seed, sizeof context.seed) != 0) return false;
  for (int k = 0; k < 4; ++k) {
    digits[k] = context.seed >> 16 * k & 0xffff;
    digits[4 + k] = context.call_count >> 16 * k & 0xffff;
  }
  context.seed += INGOT_SEED_STEP;
  ++context.call_count;
  return true;
}

}  // namespace

bool Call::goes_on() {
  constexpr int64_t kNanosecondsApart = 50'000'000;
  if (is_stopped.load(std::memory_order_relaxed)) return false;
  if (!context.limits.should_stop || !pthread_equal(caller, pthread_self()) || has_committed)
    return true;
  const int64_t now = now_in_nanoseconds(CLOCK_MONOTONIC_COARSE);
  if (now < next_question) return true;
  if (next_question != 0 && context.limits.should_stop(context.limits.user)) is_stopped = true;
  next_question = now + kNanosecondsApart;
  return !is_stopped;
}

void Call::begin_with_state(int32_t resumes) const {
  context.dims[resumes] = context.committed == &function;
  context.committed = nullptr;
}

bool embedded_goes_on(const int64_t* dims) { return reinterpret_cast<Call*>(dims[-1])->goes_on(); }

Fault embedded_reserve(Call* call, int64_t arena, int64_t bytes, int64_t kept) {
  IngotContext& context = call->context;
  const size_t others = context.arena_bytes - context.arenas[arena].capacity();
  const bool grows = static_cast<size_t>(bytes) > context.arenas[arena].capacity();
  if (grows && others + bytes > context.limits.max_bytes) return out_of_memory(*call);
  const bool has_room = context.arenas[arena].reserve(bytes, kept);
  context.arena_bytes = others + context.arenas[arena].capacity();
  if (!has_room) return out_of_memory(*call);
  slot_of_arena(*call, arena) = call->context.arenas[arena].data();
  return 0;
}

Fault embedded_recall(Call* call, int64_t arena, int64_t bytes, int32_t resumes) {
  call->begin_with_state(resumes);
  Arena& state = call->context.state;
  if (!state.data()) {
    if (!state.reserve(bytes)) return out_of_memory(*call);
    memset(state.data(), 0, bytes);
  }
  slot_of_arena(*call, arena) = state.data();
  return 0;
}

Fault embedded_commit(Call* call) {
  call->has_committed = true;
  return 0;
}

Fault embedded_reserve_scratch(Call* call, int64_t bytes) {
  if (bytes < 0) return out_of_memory(*call);
  // A stride that stays the same keeps each worker's memory in its own cache.
  const size_t stride = round_up(bytes, kSharingDistance);
  if (call->scratch && stride <= call->scratch_stride) return 0;
  size_t total = 0;
  if (__builtin_mul_overflow(stride, call->pool->threads, &total) ||
      total > call->context.limits.max_bytes || !call->context.scratch.reserve(total)) {
    return out_of_memory(*call);
  }
  call->scratch = call->context.scratch.data();
  call->scratch_stride = stride;
  return 0;
}

Fault embedded_provide(Call* call, int32_t output, const int64_t* shape) {
  call->status = bind_output(call->context, call->function, output, shape, call->outputs[output]);
  return call->status == INGOT_OK ? 0 : kReported;
}

IngotStatus call_function(IngotContext* context, int32_t index, const IngotTensor* inputs,
                          int32_t input_count, IngotTensor* outputs, int32_t output_count) {
  if (!context) return INGOT_INVALID_ARGUMENT;
  Message& error = context->error;
  if (!is_function(index)) {
    error.clear() << "there is no function " << index << "; they are numbered from 0 to "
                  << chosen_program().function_count - 1;
    return INGOT_INVALID_ARGUMENT;
  }
  const Function& function = *chosen_program().functions[index];
  const IngotFunctionInfo& info = function.info;
  if (!check_count(error, "input", info.inputs, info.input_count, inputs, input_count) ||
      !check_count(error, "output", info.outputs, info.output_count, outputs, output_count)) {
    return INGOT_INVALID_ARGUMENT;
  }
  if (const IngotStatus status = bind_inputs(*context, function, inputs)) return status;
  if (const char* complaint = weights_complaint()) {
    error.clear() << complaint;
    return INGOT_INVALID_ARGUMENT;
  }
  if (function.draws && !bind_random_key(*context, context->dims + function.input_dim_count)) {
    error.clear() << "the system gives no entropy for the model's draws; set a seed";
    return INGOT_UNSUPPORTED_DEVICE;
  }

  Call call = {.context = *context,
               .function = function,
               .outputs = outputs,
               .pool = context->pool,
               .dims = context->dims,
               .steps = steps_of(*context, index),
               .caller = pthread_self()};
  context->dims[-1] = reinterpret_cast<int64_t>(&call);
  context->buffers[kWeights] = chosen_weights() + function.weight_offset;
  const Fault fault = chosen_program().device
                          ? run_on_device(call, index, inputs)
                          : function.run(context->buffers, context->dims, 0, &call);
  // A GPU's kernel may report its fault after the host has committed.
  if (fault == 0 && call.has_committed) context->committed = &function;
  if (fault != 0 && call.is_stopped) {
    error.clear() << "the call was stopped";
    return INGOT_STOPPED;
  }
  if (fault == 0 || fault == kReported) return call.status;
  explain(call, function.messages[fault - 1]);
  return INGOT_INVALID_ARGUMENT;
}

}  // namespace ingot::embedded
