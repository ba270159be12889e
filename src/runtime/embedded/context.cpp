#include "context.hpp"

#include <unistd.h>

#include "system.hpp"

namespace ingot::embedded {
namespace {

/// The most that any function has of each.
struct Extents {
  size_t dims = 0;
  size_t inputs = 0;
  size_t outputs = 0;
  size_t output_axes = 0;
  size_t arenas = 0;

  size_t slots() const { return kFirstTensor + inputs + outputs + arenas; }
};

Extents measure_program() {
  Extents most;
  const auto raise = [](size_t& extent, size_t value) { extent = value > extent ? value : extent; };
  for (int32_t i = 0; i < chosen_program().function_count; ++i) {
    const Function& function = *chosen_program().functions[i];
    size_t axes = 0;
    for (int32_t k = 0; k < function.info.output_count; ++k) axes += function.info.outputs[k].ndim;
    raise(most.dims, function.dim_count);
    raise(most.inputs, function.info.input_count);
    raise(most.outputs, function.info.output_count);
    raise(most.output_axes, axes);
    raise(most.arenas, function.arena_count);
  }
  return most;
}

size_t steps_before(int32_t function) {
  size_t steps = 0;
  for (int32_t i = 0; i < function; ++i) steps += chosen_program().functions[i]->step_count;
  return steps;
}

}  // namespace

IngotContext* new_context(const IngotContextOptions& options) {
  auto* context = allocate_zeroed<IngotContext>();
  if (!context) return nullptr;
  context->options = options;
  set_limits(context, nullptr);

  bool complete = true;
  const auto allocate = [&]<typename T>(T*& array, size_t count) {
    array = allocate_zeroed<T>(count);
    complete = complete && array;
  };
  const Extents most = measure_program();
  allocate(context->dims, 1 + most.dims);
  if (context->dims) ++context->dims;
  allocate(context->arenas, most.arenas);
  allocate(context->buffers, most.slots());
  allocate(context->buffer_bytes, kFirstTensor + most.inputs + most.outputs);
  allocate(context->lent_data, most.outputs);
  allocate(context->lent_shapes, most.output_axes);
  if (options.profile) allocate(context->steps, steps_before(chosen_program().function_count));
  if (complete) return context;
  destroy_context(context);
  return nullptr;
}

void set_limits(IngotContext* context, const IngotLimits* limits) {
  if (!context) return;
  context->limits = limits ? *limits : IngotLimits{};
  // The system may promise more, and end the process once that is used.
  if (context->limits.max_bytes == 0)
    context->limits.max_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

IngotStatus open_device(IngotContext& context) {
  return context.device.open(measure_program().slots(), context.error);
}

void destroy_context(IngotContext* context) {
  if (!context) return;
  if (context->pool && !context->options.pool) context->pool->destroy(context->pool);
  const auto release = [](Arena* arenas, size_t count) {
    for (size_t i = 0; arenas && i < count; ++i) arenas[i].release();
    free(arenas);
  };
  const Extents most = measure_program();
  release(context->arenas, most.arenas);
  release(context->lent_data, most.outputs);
  context->device.close();
  context->scratch.release();
  context->state.release();
  if (context->dims) free(context->dims - 1);
  free(context->buffers);
  free(context->buffer_bytes);

  free(context->lent_shapes);
  free(context->steps);
  free(context);
}

IngotStepProfile* steps_of(const IngotContext& context, int32_t function) {
  return context.steps ? context.steps + steps_before(function) : nullptr;
}

}  // namespace ingot::embedded
