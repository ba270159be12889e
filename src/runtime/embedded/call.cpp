#include "call.hpp"

#include "system.hpp"
#include "tensors.hpp"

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

[[gnu::cold]] void explain(IngotContext& context, const Function& function, const char* cause) {
  context.error.clear() << cause;
  for (int32_t dim = 0; dim < function.dim_count; ++dim) {
    context.error << (dim == 0 ? " (" : ", ") << Name{function.dim_names[dim]} << "="
                  << context.dims[dim];
  }
  if (function.dim_count > 0) context.error << ")";
}

IngotStatus report(IngotContext& context, const Function& function, Fault fault) {
  if (fault == 0) return INGOT_OK;
  explain(context, function, function.messages[fault - 1]);
  return INGOT_INVALID_ARGUMENT;
}

/// Makes the arena hold the planned bytes, followed by a scratch area for each worker.
bool reserve_memory(IngotContext& context, Call& call) {
  if (context.plan[kArenaBytes] < 0 || context.plan[kScratchBytesPerWorker] < 0) return false;
  const size_t shared_bytes = round_up(context.plan[kArenaBytes], kSharingDistance);
  call.scratch_stride = round_up(context.plan[kScratchBytesPerWorker], kSharingDistance);
  size_t bytes = 0;
  if (__builtin_mul_overflow(call.scratch_stride, context.pool->threads, &bytes) ||
      __builtin_add_overflow(bytes, shared_bytes, &bytes) || !context.arena.reserve(bytes)) {
    return false;
  }
  call.scratch = context.arena.data() + shared_bytes;
  return true;
}

}  // namespace

IngotStatus call_function(IngotContext* context, int32_t index, const IngotTensor* inputs,
                          int32_t input_count, IngotTensor* outputs, int32_t output_count) {
  if (!context) return INGOT_INVALID_ARGUMENT;
  Message& error = context->error;
  if (!is_function(index)) {
    error.clear() << "there is no function " << index << "; they are numbered from 0 to "
                  << embedded_program.function_count - 1;
    return INGOT_INVALID_ARGUMENT;
  }
  const Function& function = *embedded_program.functions[index];
  const IngotFunctionInfo& info = function.info;
  if (!check_count(error, "input", info.inputs, info.input_count, inputs, input_count) ||
      !check_count(error, "output", info.outputs, info.output_count, outputs, output_count)) {
    return INGOT_INVALID_ARGUMENT;
  }
  if (const IngotStatus status = bind_inputs(*context, function, inputs)) return status;

  void* const plan = context->plan;
  if (const Fault fault = function.plan(&plan, context->dims, 0, nullptr)) {
    return report(*context, function, fault);
  }
  Call call = {.pool = context->pool, .dims = context->dims, .steps = steps_of(*context, index)};
  if (!reserve_memory(*context, call)) {
    explain(*context, function, "there is not enough memory for the model's intermediate values");
    return INGOT_OUT_OF_MEMORY;
  }
  if (const IngotStatus status = bind_outputs(*context, function, outputs)) return status;

  context->buffers[kWeights] = const_cast<unsigned char*>(embedded_weights);
  context->buffers[kArena] = context->arena.data();
  return report(*context, function, function.run(context->buffers, context->dims, 0, &call));
}

}  // namespace ingot::embedded
