#pragma once

#include "kernels/definition.hpp"

namespace ingot::kernels {

/// Computes each element of a local buffer where it is read, in place of the nest that fills it.
/// Throws a RefusedRequest if that could give another value.
void inline_buffer(Definition& kernel, int buffer);

}  // namespace ingot::kernels
