#include "stop.hpp"

namespace ingot::embedded {

bool StopWatcher::goes_on() {
  constexpr int64_t kNanosecondsApart = 50'000'000;
  if (has_stopped()) return false;
  if (!limits_.should_stop || caller_ != current_thread() || call_.has_committed) return true;
  const int64_t now = roughly_now_in_nanoseconds();
  if (now < next_question_) return true;
  if (next_question_ != 0 && limits_.should_stop(limits_.user)) has_stopped_ = true;
  next_question_ = now + kNanosecondsApart;
  return !has_stopped();
}

Fault StopWatcher::explained(Fault fault) const {
  return fault != 0 && has_stopped() ? report(&call_, INGOT_STOPPED, "the call was stopped")
                                     : fault;
}

extern "C" bool embedded_goes_on(const int64_t* dims) {
  return reinterpret_cast<StopWatcher*>(dims[-1])->goes_on();
}

}  // namespace ingot::embedded
