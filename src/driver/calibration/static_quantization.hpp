// Weights and activations in int8, with ranges from the user's samples.
#pragma once

#include "driver/compile.hpp"

namespace ingot {

/// A model that suits int8 stays well below this.
inline constexpr double kLargeStaticError = 0.25;

inline bool quantizes_statically(const CompileOptions& options) {
  return !options.quantize.empty() && !options.calibrate.empty();
}

/// The result is the same for every target, and so are the bytes that it computes.
ImportedFunctions quantize_statically(ImportedFunctions functions, const Core& core,
                                      const CompileOptions& options);

}  // namespace ingot
