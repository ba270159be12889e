#pragma once

#include "kernels/definition.hpp"

namespace ingot::kernels {

/// Throws a RefusedRequest unless each loop can run as its `handling` says, with the same result.
void check_marks(const Definition& kernel);

}  // namespace ingot::kernels
