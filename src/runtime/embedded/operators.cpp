// Users' operators, which are linked into the artifact.
#include "call.hpp"
#include "system.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the C++ ABI's own.
extern "C" [[gnu::visibility("hidden")]] void* __dso_handle;
extern "C" [[gnu::visibility("default")]] void __cxa_finalize(void* library);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace ingot::embedded {
namespace {

/// A compiler's start-up files would do this, and an artifact has none.
[[gnu::destructor]] void destroy_static_objects() {
  __cxa_finalize(static_cast<void*>(&__dso_handle));
}

}  // namespace

Fault embedded_invoke(Call* call, int32_t step, const IngotOpLibrary* (*library)(),
                      const char* name, int32_t count, void* const* data, int64_t* layout,
                      Fault place) {
  IngotTensor tensors[INGOT_OP_MAX_TENSORS];
  for (int32_t i = 0; i < count; ++i, layout += 3 + layout[2]) {
    const IngotDType dtype = {static_cast<uint8_t>(layout[0]), static_cast<uint8_t>(layout[1]), 1};
    tensors[i] = {data[i], {INGOT_CPU, 0}, static_cast<int32_t>(layout[2]), dtype, layout + 3};
  }
  char error[INGOT_OP_ERROR_BYTES];
  const int64_t start = call->steps ? now_in_nanoseconds() : 0;
  if (library()->run(name, tensors, nullptr, error) != 0) {
    call->context.error.clear() << call->function.messages[place - 1] << error;
    call->status = INGOT_INVALID_ARGUMENT;
    return kReported;
  }
  if (call->steps) {
    call->steps[step].nanoseconds += now_in_nanoseconds() - start;
    call->steps[step].runs += 1;
  }
  return 0;
}

}  // namespace ingot::embedded
