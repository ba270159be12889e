#pragma once

#include <span>

#include "kernels/definition.hpp"

namespace ingot::kernels {

/// Whether the statements only sum a few neighbours of each element, in loops that run as vectors
/// as they are written.
bool are_small_stencils(const Definition& kernel, std::span<const Statement> statements);

}  // namespace ingot::kernels
