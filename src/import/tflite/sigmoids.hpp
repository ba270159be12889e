// The logistic function and tanh of int16, which both come from one table. They give Q0.15.
#pragma once

#include "graph/graph.hpp"

namespace ingot::tflite {

/// The argument is x * multiplier / 2^shift, in steps of 1 / (3 * 4096).
struct SigmoidScale {
  int32_t multiplier = 3;
  int shift = 0;
};

Value logistic_of_int16(Value x, SigmoidScale scale = {});
Value tanh_of_int16(Value x, SigmoidScale scale = {});

}  // namespace ingot::tflite
