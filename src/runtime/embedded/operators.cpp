// Users' operators, which are linked into the artifact.
#include <string.h>

#include "device_call.hpp"
#include "weights.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the C++ ABI's own.
extern "C" {
/// It points to itself: constructors register with its address, and `atexit` with its value.
[[gnu::weak, gnu::visibility("hidden")]] void* __dso_handle = static_cast<void*>(&__dso_handle);
}
extern "C" [[gnu::visibility("default")]] void __cxa_finalize(void* library);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace ingot::embedded {
namespace {

/// A compiler's start-up files would do this, and an artifact has none.
[[gnu::destructor]] void destroy_static_objects() {
  __cxa_finalize(static_cast<void*>(&__dso_handle));
}

size_t bytes_of(const IngotTensor& tensor) {
  size_t size = (tensor.dtype.bits + 7) / 8;
  for (int32_t axis = 0; axis < tensor.ndim; ++axis) size *= tensor.shape[axis];
  return size;
}

const IngotOpInfo& find_operator(const IngotOpLibrary& library, const char* name) {
  const IngotOpInfo* const* info = library.operators;
  while (strcmp((*info)->name, name) != 0) ++info;
  return **info;
}

}  // namespace

Fault embedded_device_invoke(Call* call, int32_t step, const IngotOpLibrary* (*library)(),
                             const char* name, int32_t count, void* const* data, int64_t* layout,
                             Fault place) {
  const StepTimer timer(*call, step);
  Device& device = device_of(*call);
  const DeviceCode& code = *chosen_program().device;
  const IngotOpInfo& info = find_operator(*library(), name);
  const bool has_kernel = info.devices >> code.device_type & 1;
  const int32_t first_output = info.input_count + info.attribute_count;
  IngotTensor tensors[INGOT_OP_MAX_TENSORS];
  describe_tensors(tensors, count, data, layout);

  size_t room = 0;
  for (int32_t i = 0; i < count && !has_kernel; ++i)
    room += round_up(bytes_of(tensors[i]), kSharingDistance);
  if (!reserve_arena(&device.on_host, room, 0))
    device.driver().fail(INGOT_OUT_OF_MEMORY,
                         "there is not enough memory for an operator's tensors");
  if (device.has_failed()) return kReported;

  device.submit();
  char* next = device.on_host.data;
  for (int32_t i = 0; i < count; ++i) {
    IngotTensor& tensor = tensors[i];
    const auto address = reinterpret_cast<DeviceAddress>(data[i]);
    if (i >= info.input_count && i < first_output) {
      // An attribute is a constant, so the host has it too.
      tensor.data = chosen_weights() + (address - device.weights());
    } else if (has_kernel) {
      tensor.device.type = code.device_type;
    } else {
      tensor.data = next;
      next += round_up(bytes_of(tensors[i]), kSharingDistance);
      if (i < first_output && bytes_of(tensors[i]) > 0)
        device.driver().download(tensor.data, address, bytes_of(tensors[i]));
    }
  }
  // The operator must not see what a failed kernel has left.
  const bool waits = !has_kernel || (code.kernels_can_fail && !device.driver().is_captured);
  if (const Fault fault = waits ? device.finish() : 0) return fault;
  if (const Fault fault = run_operator(call, library(), name, tensors, device.stream, place))
    return fault;
  for (int32_t i = first_output; i < count && !has_kernel; ++i) {
    if (bytes_of(tensors[i]) > 0)
      device.driver().upload(reinterpret_cast<DeviceAddress>(data[i]), tensors[i].data,
                             bytes_of(tensors[i]));
  }
  return !has_kernel || call->steps ? device.finish() : 0;
}

}  // namespace ingot::embedded
