// The transforms of real signals in TFLite Micro, which are KISS FFT's. On int16 and int32 each
// step divides by its radix and rounds, and the results are kept here to the bit.
#pragma once

#include "graph/graph.hpp"

namespace ingot::tflite {

/// The length must be at least 4, be even, and have no prime factor above 5.
void check_fft_length(int64_t length);

/// From [..., length] to [..., length / 2 + 1, 2], the real and the imaginary parts. Integers are
/// divided by the length.
Value real_fft(Value samples);

/// The way back. Every type is divided by the length.
Value inverse_real_fft(Value spectrum);

}  // namespace ingot::tflite
