// A kernel's dimensions, as the shapes of its arguments tell them.
#pragma once

#include <span>

#include "kernels/definition.hpp"

namespace ingot::kernels {

/// `given` has the shapes of the buffers with these `numbers`. A dimension is told by a size that
/// is its name, or else by one such as `2 * n + k`. The caller must check that all sizes then fit.
Shape dims_from(const Definition& kernel, std::span<const int> numbers,
                std::span<const Shape> given);

/// The shapes that a caller sees, where a size that is an expression is a dimension of its own.
std::vector<Shape> argument_shapes(const Definition& kernel);

}  // namespace ingot::kernels
