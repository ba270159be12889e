#include "tensors.hpp"

namespace ingot::embedded {
namespace {

constexpr int64_t kUnbound = -1;

size_t element_bytes(IngotDType type) { return (type.bits + 7) / 8; }

/// Returns false if the size is beyond any address space.
bool count_bytes(const IngotTensor& tensor, size_t& bytes) {
  bool overflow = false;
  bytes = element_bytes(tensor.dtype);
  for (int32_t axis = 0; axis < tensor.ndim; ++axis) {
    overflow |= __builtin_mul_overflow(bytes, tensor.shape[axis], &bytes);
    if (tensor.shape[axis] == 0) return true;
  }
  return !overflow && bytes <= PTRDIFF_MAX;
}

bool is_dense(const IngotTensor& tensor) {
  if (!tensor.strides) return true;
  int64_t stride = 1;
  for (int32_t axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.shape[axis];
  }
  return true;
}

/// Compares the type, the rank and the sizes that aren't -1.
bool matches(const IngotTensor& tensor, const IngotTensorInfo& info, const int64_t* shape) {
  if (tensor.dtype.code != info.dtype.code || tensor.dtype.bits != info.dtype.bits ||
      tensor.dtype.lanes != info.dtype.lanes || tensor.ndim != info.ndim ||
      (tensor.ndim > 0 && !tensor.shape)) {
    return false;
  }
  for (int32_t axis = 0; axis < tensor.ndim; ++axis) {
    if (shape[axis] != -1 && tensor.shape[axis] != shape[axis]) return false;
  }
  return true;
}

bool overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto distance = reinterpret_cast<uintptr_t>(b) - reinterpret_cast<uintptr_t>(a);
  return a_bytes > 0 && b_bytes > 0 && (distance < a_bytes || -distance < b_bytes);
}

bool takes_cuda_tensors() {
  return chosen_program().device && chosen_program().device->device_type == INGOT_CUDA;
}

/// Numbers a call's tensors as `buffers` does: the inputs, then the outputs.
class Binder {
 public:
  Binder(IngotContext& context, const Function& function)
      : context_(context),
        function_(function),
        input_count_(function.info.input_count),
        tensor_count_(input_count_ + function.info.output_count),
        data_(context.buffers + kFirstTensor),
        bytes_(context.buffer_bytes + kFirstTensor) {}

  IngotStatus bind_inputs(const IngotTensor* inputs) {
    for (int32_t dim = 0; dim < function_.input_dim_count; ++dim) context_.dims[dim] = kUnbound;
    for (int32_t slot = input_count_; slot < tensor_count_; ++slot) bytes_[slot] = 0;
    const int32_t* dims = function_.input_dims;
    for (int32_t slot = 0; slot < input_count_; ++slot) {
      const IngotTensor& tensor = inputs[slot];
      if (!matches(tensor, info(slot), info(slot).shape)) {
        return refuse(slot, " must be ", info(slot), ", but is ", tensor);
      }
      for (int32_t axis = 0; axis < tensor.ndim; ++axis, ++dims) {
        if (*dims < 0) continue;
        if (const IngotStatus status = bind_dim(slot, tensor, axis, *dims)) return status;
      }
      if (const IngotStatus status = bind_memory(slot, tensor)) return status;
    }
    return INGOT_OK;
  }

  IngotStatus bind_output(int32_t output, const int64_t* shape, IngotTensor& tensor) {
    const int32_t slot = input_count_ + output;
    const bool is_on_gpu = tensor.device.type == INGOT_CUDA && takes_cuda_tensors();
    const IngotTensor planned = {.device = is_on_gpu ? tensor.device : IngotDevice{INGOT_CPU, 0},
                                 .ndim = info(slot).ndim,
                                 .dtype = info(slot).dtype,
                                 .shape = const_cast<int64_t*>(shape)};
    // An output that the last call filled in may be too small for this one, so it is lent anew.
    if (!tensor.data || tensor.data == context_.lent_data[output].data()) {
      if (const IngotStatus status = provide(output, planned, tensor)) return status;
    } else if (!matches(tensor, info(slot), shape)) {
      return refuse(slot, " must be ", planned, " for these inputs, but is ", tensor);
    }
    if (const IngotStatus status = bind_memory(slot, tensor)) return status;
    if (const int32_t other = find_overlap(data_[slot], bytes_[slot], slot, shared_input(output));
        other >= 0) {
      return refuse(slot, " overlaps ", role(other), Name{info(other).name},
                    "'; give it memory of its own");
    }
    return INGOT_OK;
  }

 private:
  const IngotTensorInfo& info(int32_t slot) const {
    return slot < input_count_ ? function_.info.inputs[slot]
                               : function_.info.outputs[slot - input_count_];
  }

  const char* role(int32_t slot) const { return slot < input_count_ ? "input '" : "output '"; }

  template <typename... Parts>
  [[gnu::cold]] IngotStatus refuse(int32_t slot, const Parts&... parts) {
    ((context_.error.clear() << role(slot) << Name{info(slot).name} << "'") << ... << parts);
    return INGOT_INVALID_ARGUMENT;
  }

  IngotStatus bind_dim(int32_t slot, const IngotTensor& tensor, int32_t axis, int32_t dim) {
    const int64_t size = tensor.shape[axis];
    int64_t& bound = context_.dims[dim];
    if (size < 0 || size > kMaxDim) {
      return refuse(slot, " is ", tensor, ", but a size must be from 0 to ", kMaxDim);
    }
    if (bound != kUnbound && bound != size) {
      return refuse(slot, " must be ", info(slot), " with ", Name{function_.dim_names[dim]}, "=",
                    bound, " as in input '", Name{first_input_with(dim).name}, "', but is ",
                    tensor);
    }
    bound = size;
    return INGOT_OK;
  }

  const IngotTensorInfo& first_input_with(int32_t dim) const {
    const int32_t* dims = function_.input_dims;
    for (int32_t slot = 0;; ++slot) {
      for (int32_t axis = 0; axis < info(slot).ndim; ++axis) {
        if (*dims++ == dim) return info(slot);
      }
    }
  }

  IngotStatus bind_memory(int32_t slot, const IngotTensor& tensor) {
    if (tensor.device.type == INGOT_CUDA && takes_cuda_tensors()) {
      if (tensor.device.id != 0) {
        return refuse(slot, " is on CUDA device ", tensor.device.id,
                      ", but the model is on device 0; CUDA_VISIBLE_DEVICES chooses that");
      }
    } else if (tensor.device.type != INGOT_CPU) {
      return refuse(slot, " must be on the CPU (device type 1)",
                    takes_cuda_tensors() ? " or a CUDA device (2)" : "", ", but has device type ",
                    tensor.device.type);
    }
    if (!count_bytes(tensor, bytes_[slot])) return refuse(slot, " is too large: ", tensor);
    data_[slot] = tensor.data ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
    if (bytes_[slot] == 0) return INGOT_OK;
    if (!tensor.data) return refuse(slot, " is ", tensor, ", but its data is NULL");
    if (!is_dense(tensor)) {
      return refuse(slot, " doesn't have the strides of a dense row-major ", tensor,
                    "; pass a contiguous copy");
    }
    const size_t alignment =
        element_bytes(tensor.dtype) / (tensor.dtype.code == INGOT_COMPLEX ? 2 : 1);
    if (reinterpret_cast<uintptr_t>(data_[slot]) & (alignment - 1)) {
      return refuse(slot, " must be aligned to ", static_cast<int64_t>(alignment), " bytes");
    }
    return INGOT_OK;
  }

  /// The input that an output may share memory with, if it has exactly that memory, or else -1.
  int32_t shared_input(int32_t output) const {
    const int32_t input = function_.may_share ? function_.may_share[output] : -1;
    const int32_t slot = input_count_ + output;
    return input >= 0 && data_[input] == data_[slot] && bytes_[input] == bytes_[slot] ? input : -1;
  }

  /// The first slot but `own` and `shared` that overlaps a range, or -1.
  int32_t find_overlap(const void* data, size_t bytes, int32_t own, int32_t shared = -1) const {
    for (int32_t slot = 0; slot < tensor_count_; ++slot) {
      if (slot != own && slot != shared && overlap(data, bytes, data_[slot], bytes_[slot]))
        return slot;
    }
    return -1;
  }

  IngotStatus provide(int32_t output, const IngotTensor& planned, IngotTensor& tensor) {
    const int32_t slot = input_count_ + output;
    size_t bytes = 0;
    if (!count_bytes(planned, bytes)) return refuse(slot, " is too large: ", planned);
    void* data = nullptr;
    if (bytes > context_.limits.max_bytes) {
      // It is refused below.
    } else if (context_.options.allocate) {
      data = context_.options.allocate(context_.options.user, output, bytes);
    } else if (planned.device.type != INGOT_CPU) {
      return refuse(slot, " is on the GPU, so it needs `data`, or `allocate` in the options");
    } else {
      Arena& lent = context_.lent_data[output];
      if (const int32_t other = find_overlap(lent.data(), lent.capacity(), slot); other >= 0) {
        return refuse(other, " is in memory that an earlier call lent and this one takes back; ",
                      "pass a copy");
      }
      if (lent.reserve(bytes)) data = lent.data();
    }
    if (!data && bytes > 0) {
      refuse(slot, " is ", planned, ", and there is not enough memory for it");
      return INGOT_OUT_OF_MEMORY;
    }
    int64_t* shape = context_.lent_shapes;
    for (int32_t earlier = input_count_; earlier < slot; ++earlier) shape += info(earlier).ndim;
    for (int32_t axis = 0; axis < planned.ndim; ++axis) shape[axis] = planned.shape[axis];
    tensor = planned;
    tensor.data = data;
    tensor.shape = shape;
    return INGOT_OK;
  }

  IngotContext& context_;
  const Function& function_;
  const int32_t input_count_;
  const int32_t tensor_count_;
  void** const data_;
  size_t* const bytes_;
};

}  // namespace

IngotStatus bind_inputs(IngotContext& context, const Function& function,
                        const IngotTensor* inputs) {
  return Binder(context, function).bind_inputs(inputs);
}

IngotStatus bind_output(IngotContext& context, const Function& function, int32_t output,
                        const int64_t* shape, IngotTensor& tensor) {
  return Binder(context, function).bind_output(output, shape, tensor);
}

}  // namespace ingot::embedded
