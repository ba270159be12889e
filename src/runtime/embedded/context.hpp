// What a context keeps between calls, so that a call allocates nothing.
#pragma once

#include "arena.hpp"
#include "device.hpp"
#include "message.hpp"
#include "program.hpp"

/// Its arrays are long enough for any of the program's functions.
struct IngotContext {
  IngotContextOptions options;
  IngotLimits limits;
  /// Of all `arenas`.
  size_t arena_bytes;
  /// `options.pool`, or the context's own.
  IngotPool* pool;
  ingot::embedded::Arena* arenas;
  ingot::embedded::Arena scratch;
  ingot::embedded::Arena state;
  /// The function that was the last to recall the state, unless that call failed.
  const ingot::embedded::Function* committed;
  /// For the next call that draws.
  bool has_seed;
  uint64_t seed;
  uint64_t call_count;
  /// Closed unless the program has device code.
  ingot::embedded::Device device;

  /// The element before the first points to the Call, for kernels that ask whether to stop.
  int64_t* dims;

  /// Both by RunSlot.
  void** buffers;
  size_t* buffer_bytes;

  /// What outputs borrow.
  ingot::embedded::Arena* lent_data;
  int64_t* lent_shapes;

  /// The steps of each function in turn, or null.
  IngotStepProfile* steps;
  ingot::embedded::Message error;
};

namespace ingot::embedded {

/// Returns null if there is no memory. The caller sets `pool`.
IngotContext* new_context(const IngotContextOptions& options);

void set_limits(IngotContext* context, const IngotLimits* limits);

IngotStatus open_device(IngotContext& context);

/// Destroys the pool too, if it is the context's own.
void destroy_context(IngotContext* context);

inline bool is_function(int32_t index) {
  return index >= 0 && index < chosen_program().function_count;
}

/// The totals of a function's steps, or null if the context doesn't profile.
IngotStepProfile* steps_of(const IngotContext& context, int32_t function);

}  // namespace ingot::embedded
