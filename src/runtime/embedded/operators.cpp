// Users' operators, which are linked into the artifact.
#include <string.h>

#include "call.hpp"
#include "system.hpp"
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

struct Invocation {
  Invocation(int32_t count, void* const* data, int64_t* layout) {
    for (int32_t i = 0; i < count; ++i, layout += 3 + layout[2]) {
      const IngotDType dtype = {static_cast<uint8_t>(layout[0]), static_cast<uint8_t>(layout[1]),
                                1};
      tensors[i] = {data[i], {INGOT_CPU, 0}, static_cast<int32_t>(layout[2]), dtype, layout + 3};
    }
  }

  size_t bytes(int32_t i) const {
    size_t size = (tensors[i].dtype.bits + 7) / 8;
    for (int32_t axis = 0; axis < tensors[i].ndim; ++axis) size *= tensors[i].shape[axis];
    return size;
  }

  Fault run(Call& call, const IngotOpLibrary& library, const char* name, Fault place,
            void* stream = nullptr) const {
    char error[INGOT_OP_ERROR_BYTES];
    if (library.run(name, tensors, stream, error) == 0) return 0;
    call.context.error.clear() << call.function.messages[place - 1] << error;
    call.status = INGOT_INVALID_ARGUMENT;
    return kReported;
  }

  IngotTensor tensors[INGOT_OP_MAX_TENSORS];
};

const IngotOpInfo& find_operator(const IngotOpLibrary& library, const char* name) {
  const IngotOpInfo* const* info = library.operators;
  while (strcmp((*info)->name, name) != 0) ++info;
  return **info;
}

}  // namespace

Fault embedded_invoke(Call* call, int32_t step, const IngotOpLibrary* (*library)(),
                      const char* name, int32_t count, void* const* data, int64_t* layout,
                      Fault place) {
  const StepTimer timer(*call, step);
  return Invocation(count, data, layout).run(*call, *library(), name, place);
}

Fault embedded_device_invoke(Call* call, int32_t step, const IngotOpLibrary* (*library)(),
                             const char* name, int32_t count, void* const* data, int64_t* layout,
                             Fault place) {
  const StepTimer timer(*call, step);
  Device& device = call->context.device;
  const DeviceCode& code = *chosen_program().device;
  const IngotOpInfo& info = find_operator(*library(), name);
  const bool has_kernel = info.devices >> code.device_type & 1;
  const int32_t first_output = info.input_count + info.attribute_count;
  Invocation invocation(count, data, layout);

  size_t room = 0;
  for (int32_t i = 0; i < count && !has_kernel; ++i)
    room += round_up(invocation.bytes(i), kSharingDistance);
  if (!device.on_host.reserve(room))
    device.driver().fail(INGOT_OUT_OF_MEMORY,
                         "there is not enough memory for an operator's tensors");
  if (device.has_failed()) return kReported;

  device.submit();
  char* next = device.on_host.data();
  for (int32_t i = 0; i < count; ++i) {
    IngotTensor& tensor = invocation.tensors[i];
    const auto address = reinterpret_cast<DeviceAddress>(data[i]);
    if (i >= info.input_count && i < first_output) {
      // An attribute is a constant, so the host has it too.
      tensor.data = chosen_weights() + (address - device.weights());
    } else if (has_kernel) {
      tensor.device.type = code.device_type;
    } else {
      tensor.data = next;
      next += round_up(invocation.bytes(i), kSharingDistance);
      if (i < first_output && invocation.bytes(i) > 0)
        device.driver().download(tensor.data, address, invocation.bytes(i));
    }
  }
  // The operator must not see what a failed kernel has left.
  if (const Fault fault = !has_kernel || code.kernels_can_fail ? device.finish() : 0) return fault;
  if (const Fault fault = invocation.run(*call, *library(), name, place, device.stream))
    return fault;
  for (int32_t i = first_output; i < count && !has_kernel; ++i) {
    if (invocation.bytes(i) > 0)
      device.driver().upload(reinterpret_cast<DeviceAddress>(data[i]), invocation.tensors[i].data,
                             invocation.bytes(i));
  }
  return !has_kernel || call->steps ? device.finish() : 0;
}

}  // namespace ingot::embedded
