// Ending a call early, when the caller's `should_stop` asks for that.
#pragma once

#include "system.hpp"

namespace ingot::embedded {

/// While it lives, it answers `embedded_goes_on` for a call. The calling thread makes it.
class StopWatcher {
 public:
  explicit StopWatcher(Call& call) : call_(call), limits_(call.context->limits) {
    call.context->dims[-1] = reinterpret_cast<int64_t>(this);
  }

  /// It costs a few nanoseconds.
  bool goes_on();
  /// Makes the call say that it was stopped, if that is why it failed.
  Fault explained(Fault fault) const;

 private:
  bool has_stopped() const { return has_stopped_.load(std::memory_order_relaxed); }

  Call& call_;
  const IngotLimits& limits_;
  const uintptr_t caller_ = current_thread();
  /// When to ask `should_stop` next, or 0 before the first step.
  int64_t next_question_ = 0;
  std::atomic<bool> has_stopped_ = false;
};

}  // namespace ingot::embedded
