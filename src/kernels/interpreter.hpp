// What a kernel means: its statements, one at a time and in their order.
#pragma once

#include <vector>

#include "kernels/definition.hpp"

namespace ingot::kernels {

/// The arguments must have the kernel's types. A check that fails is a UserError.
void interpret(const Definition& kernel, const std::vector<Tensor>& arguments);

}  // namespace ingot::kernels
