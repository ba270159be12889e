// A convolution multiplies its padding by its weights, where a kernel's loops skip it. The two
// agree only if the weights are finite.
#pragma once

#include "kernels/nests/find.hpp"

namespace ingot::kernels {

bool is_known_finite(Value x);

/// A graph with the inputs of `nests`, and no outputs. It sets `dim` to 1 if those that must be
/// finite are, and else to 0.
std::shared_ptr<const Graph> test_of_finite_inputs(const Nests& nests, const Sym& dim);

}  // namespace ingot::kernels
