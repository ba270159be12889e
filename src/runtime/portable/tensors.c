/* Checking a call's tensors, and binding each to its slot. */
#include "runtime.h"

static const int64_t kUnbound = -1;
static const int32_t kNoSlot = -1;

static const IngotTensorInfo* info_at(const Call* call, int32_t slot) {
  const Function* function = call->function;
  return slot < first_output(function) ? &function->info.inputs[slot - kFirstTensor]
                                       : &function->info.outputs[slot - first_output(function)];
}

static const char* role_at(const Call* call, int32_t slot) {
  return slot < first_output(call->function) ? "input" : "output";
}

/* Reports what is wrong with a tensor, after its role and its name. */
static ATTRIBUTE(cold) Fault refuse(Call* call, int32_t slot, const char* format, ...) {
  report(call, INGOT_INVALID_ARGUMENT, "%s '%N' ", role_at(call, slot), info_at(call, slot)->name);
  va_list arguments;
  va_start(arguments, format);
  say_list(&call->context->error, format, arguments);
  va_end(arguments);
  return kReported;
}

static size_t element_bytes(IngotDType type) { return (type.bits + 7U) / 8; }

/* Returns false if the size is beyond any address space. */
static bool count_bytes(const IngotTensor* tensor, size_t* result) {
  uint64_t bytes = element_bytes(tensor->dtype);
  for (int32_t axis = 0; axis < tensor->ndim; ++axis) {
    const uint64_t size = (uint64_t)tensor->shape[axis];
    /* Only large factors take the slow division. */
    const bool overflows = (bytes | size) >> 32 != 0 && size != 0 && bytes > UINT64_MAX / size;
    bytes = overflows ? UINT64_MAX : bytes * size;
  }
  *result = (size_t)bytes;
  return bytes <= PTRDIFF_MAX;
}

static bool is_dense(const IngotTensor* tensor) {
  if (!tensor->strides) return true;
  int64_t stride = 1;
  for (int32_t axis = tensor->ndim - 1; axis >= 0; --axis) {
    if (tensor->shape[axis] != 1 && tensor->strides[axis] != stride) return false;
    stride *= tensor->shape[axis];
  }
  return true;
}

/* Compares the type, the rank and the sizes that aren't -1. */
static bool matches(const IngotTensor* tensor, const IngotTensorInfo* info, const int64_t* shape) {
  if (tensor->dtype.code != info->dtype.code || tensor->dtype.bits != info->dtype.bits ||
      tensor->dtype.lanes != info->dtype.lanes || tensor->ndim != info->ndim ||
      (tensor->ndim > 0 && !tensor->shape)) {
    return false;
  }
  for (int32_t axis = 0; axis < tensor->ndim; ++axis) {
    if (shape[axis] != -1 && tensor->shape[axis] != shape[axis]) return false;
  }
  return true;
}

static bool takes_cuda_tensors(const Call* call) {
  return call->context->artifact->device_type == INGOT_CUDA;
}

static bool is_on_gpu(const Call* call, const IngotTensor* tensor) {
  return tensor->device.type == INGOT_CUDA && takes_cuda_tensors(call);
}

static Fault check_device(Call* call, int32_t slot, const IngotTensor* tensor) {
  if (tensor->device.type == INGOT_CPU) return 0;
  if (!is_on_gpu(call, tensor)) {
    return refuse(call, slot, "must be on the CPU (device type 1)%s, but has device type %d",
                  takes_cuda_tensors(call) ? " or a CUDA device (2)" : "", tensor->device.type);
  }
  if (tensor->device.id == call->context->device_id) return 0;
  return refuse(call, slot, "is on CUDA device %d, but the call runs on device %d",
                tensor->device.id, call->context->device_id);
}

static Fault bind_memory(Call* call, int32_t slot, const IngotTensor* tensor) {
  size_t* bytes = &call->context->buffer_bytes[slot];
  if (check_device(call, slot, tensor)) return kReported;
  if (!count_bytes(tensor, bytes)) return refuse(call, slot, "is too large: %T", tensor);
  char* data = tensor->data ? (char*)tensor->data + tensor->byte_offset : NULL;
  call->context->buffers[slot] = data;
  if (*bytes == 0) return 0;
  if (!data) return refuse(call, slot, "is %T, but its data is NULL", tensor);
  if (!is_dense(tensor)) {
    return refuse(call, slot,
                  "doesn't have the strides of a dense row-major %T; pass a contiguous copy",
                  tensor);
  }
  const size_t alignment =
      element_bytes(tensor->dtype) / (tensor->dtype.code == INGOT_COMPLEX ? 2 : 1);
  if ((uintptr_t)data & (alignment - 1))
    return refuse(call, slot, "must be aligned to %d bytes", (int32_t)alignment);
  return 0;
}

static const IngotTensorInfo* first_input_with(const Function* function, int32_t dim) {
  const int32_t* dims = function->input_dims;
  for (const IngotTensorInfo* input = function->info.inputs;; ++input) {
    for (int32_t axis = 0; axis < input->ndim; ++axis) {
      if (*dims++ == dim) return input;
    }
  }
}

static Fault bind_dim(Call* call, int32_t slot, const IngotTensor* tensor, int32_t axis,
                      int32_t dim) {
  const int64_t size = tensor->shape[axis];
  int64_t* bound = &call->context->dims[dim];
  if (size < 0 || size > kMaxDim)
    return refuse(call, slot, "is %T, but a size must be from 0 to %l", tensor, kMaxDim);
  if (*bound != kUnbound && *bound != size) {
    return refuse(call, slot, "must be %I with %N=%l as in input '%N', but is %T",
                  info_at(call, slot), call->function->dim_names[dim], *bound,
                  first_input_with(call->function, dim)->name, tensor);
  }
  *bound = size;
  return 0;
}

Fault bind_inputs(Call* call) {
  const Function* function = call->function;
  for (int32_t dim = 0; dim < function->input_dim_count; ++dim) call->context->dims[dim] = kUnbound;
  for (int32_t slot = first_output(function); slot < first_arena(function); ++slot)
    call->context->buffer_bytes[slot] = 0;
  const int32_t* dims = function->input_dims;
  for (int32_t slot = kFirstTensor; slot < first_output(function); ++slot) {
    const IngotTensor* tensor = &call->inputs[slot - kFirstTensor];
    const IngotTensorInfo* info = info_at(call, slot);
    if (!matches(tensor, info, info->shape))
      return refuse(call, slot, "must be %I, but is %T", info, tensor);
    for (int32_t axis = 0; axis < tensor->ndim; ++axis, ++dims) {
      if (*dims >= 0 && bind_dim(call, slot, tensor, axis, *dims)) return kReported;
    }
    if (bind_memory(call, slot, tensor)) return kReported;
  }
  return 0;
}

/* The first tensor's slot but `own` and `shared` that overlaps a range, or kNoSlot. */
static int32_t find_overlap(const Call* call, const void* data, size_t bytes, int32_t own,
                            int32_t shared) {
  for (int32_t slot = kFirstTensor; bytes > 0 && slot < first_arena(call->function); ++slot) {
    const uintptr_t distance = (uintptr_t)call->context->buffers[slot] - (uintptr_t)data;
    const size_t other = call->context->buffer_bytes[slot];
    if (slot != own && slot != shared && other > 0 && (distance < bytes || 0 - distance < other))
      return slot;
  }
  return kNoSlot;
}

/* The slot of the input that an output may share memory with, if it has exactly that memory. */
static int32_t shared_input(const Call* call, int32_t output) {
  const IngotContext* context = call->context;
  const int32_t* may_share = call->function->may_share;
  if (!may_share || may_share[output] < 0) return kNoSlot;
  const int32_t input = kFirstTensor + may_share[output];
  const int32_t own = first_output(call->function) + output;
  return context->buffers[input] == context->buffers[own] &&
                 context->buffer_bytes[input] == context->buffer_bytes[own]
             ? input
             : kNoSlot;
}

/* Makes an output the planned tensor, with memory from the caller's allocator or the context. */
static Fault fill_in(Call* call, int32_t output, const IngotTensor* planned) {
  IngotContext* context = call->context;
  const int32_t slot = first_output(call->function) + output;
  size_t bytes = 0;
  if (!count_bytes(planned, &bytes)) return refuse(call, slot, "is too large: %T", planned);
  int64_t* shape = context->lent_shapes;
  for (int32_t i = 0; i < output; ++i) shape += call->function->info.outputs[i].ndim;
  for (int32_t axis = 0; axis < planned->ndim; ++axis) shape[axis] = planned->shape[axis];
  IngotTensor* tensor = &call->outputs[output];
  *tensor = *planned;
  tensor->data = NULL;
  tensor->shape = shape;
  void* data = NULL;
  if (bytes > context->limits.max_bytes) {
    /* It is refused below. */
  } else if (context->options.allocate) {
    data = context->options.allocate(context->options.user, output, bytes);
  } else if (planned->device.type != INGOT_CPU) {
    return refuse(call, slot, "is on the GPU, so it needs `data`, or `allocate` in the options");
  } else {
    Arena* lent = &context->lent_data[output];
    const int32_t reader = find_overlap(call, lent->data, lent->capacity, slot, kNoSlot);
    if (reader != kNoSlot) {
      return refuse(call, reader,
                    "is in memory that an earlier call lent and this one takes back; pass a copy");
    }
    if (reserve_arena(lent, bytes, 0)) data = lent->data;
  }
  if (!data && bytes > 0) {
    return report(call, INGOT_OUT_OF_MEMORY,
                  "output '%N' is %T, and there is not enough memory for it",
                  info_at(call, slot)->name, planned);
  }
  tensor->data = data;
  return 0;
}

Fault embedded_provide(Call* call, int32_t output, const int64_t* shape) {
  const IngotContext* context = call->context;
  const int32_t slot = first_output(call->function) + output;
  const IngotTensorInfo* info = info_at(call, slot);
  const IngotTensor* tensor = &call->outputs[output];
  IngotTensor planned = {NULL, {INGOT_CPU, 0}, info->ndim, info->dtype, (int64_t*)shape, NULL, 0};
  if (is_on_gpu(call, tensor)) planned.device = tensor->device;
  /* An output that the last call filled in may be too small for this one, so it is lent anew. */
  if (!tensor->data || tensor->data == context->lent_data[output].data) {
    if (fill_in(call, output, &planned)) return kReported;
  } else if (!matches(tensor, info, shape)) {
    return refuse(call, slot, "must be %T for these inputs, but is %T", &planned, tensor);
  }
  if (bind_memory(call, slot, tensor)) return kReported;
  const int32_t other = find_overlap(call, context->buffers[slot], context->buffer_bytes[slot],
                                     slot, shared_input(call, output));
  if (other == kNoSlot) return 0;
  return refuse(call, slot, "overlaps %s '%N'; give it memory of its own", role_at(call, other),
                info_at(call, other)->name);
}
