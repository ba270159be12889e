// One call of a function, from its tensors to its last step.
#pragma once

#include "context.hpp"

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
};

/// IngotArtifact::call.
IngotStatus call_function(IngotContext* context, int32_t index, const IngotTensor* inputs,
                          int32_t input_count, IngotTensor* outputs, int32_t output_count);

}  // namespace ingot::embedded
