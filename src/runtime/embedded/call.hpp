// One call of a function, from its tensors to its last step.
#pragma once

#include <pthread.h>

#include "context.hpp"
#include "system.hpp"

namespace ingot::embedded {

/// A call that is running.
struct Call {
  IngotContext& context;
  const Function& function;
  IngotTensor* outputs;
  /// What a fault of kReported stands for.
  IngotStatus status;

  IngotPool* pool;
  const int64_t* dims;
  char* scratch;
  size_t scratch_stride;
  /// Null unless the context profiles.
  IngotStepProfile* steps;

  pthread_t caller;
  /// When to ask `should_stop` next, or 0 before the first step.
  int64_t next_question;
  std::atomic<bool> is_stopped;
  bool has_committed;

  /// Any worker may ask. It costs a few nanoseconds.
  bool goes_on();
  /// Sets the dimension `resumes` of loops::Recall.
  void begin_with_state(int32_t resumes) const;
};

/// Adds its lifetime to a step's profile, if the context keeps one.
class StepTimer {
 public:
  StepTimer(const Call& call, int32_t step, int64_t flops = 0, int64_t bytes = 0)
      : totals_(call.steps ? &call.steps[step] : nullptr) {
    if (!totals_) return;
    totals_->runs += 1;
    totals_->flops += flops;
    totals_->bytes += bytes;
    totals_->nanoseconds -= now_in_nanoseconds();
  }
  ~StepTimer() {
    if (totals_) totals_->nanoseconds += now_in_nanoseconds();
  }
  StepTimer(const StepTimer&) = delete;
  StepTimer& operator=(const StepTimer&) = delete;

 private:
  IngotStepProfile* totals_;
};

/// Calls `run`, for a program with device code.
Fault run_on_device(Call& call, int32_t function, const IngotTensor* inputs);

/// IngotArtifact::call.
IngotStatus call_function(IngotContext* context, int32_t index, const IngotTensor* inputs,
                          int32_t input_count, IngotTensor* outputs, int32_t output_count);

}  // namespace ingot::embedded
