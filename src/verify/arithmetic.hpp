// Two other ways for the interpreter to compute, which show what rounding does to a model.
#pragma once

#include <cstdint>

#include "graph/eval/interpreter.hpp"

namespace ingot::verify {

/// Whether rounding to this type is an accident. Rounding to 8 bits or fewer is part of a model.
bool is_approximate(DType type);

/// The largest relative error of one rounding to an approximate type.
double unit_roundoff(DType type);

/// Holds and computes every approximate type as float64.
Arithmetic float64_arithmetic();

/// Keeps the model's types, and adds to each inexact result a random error, about eight times what
/// any sound order of evaluation makes. Seeds 2n and 2n + 1 give opposite errors, so that a near
/// tie falls each way once.
Arithmetic noisy_arithmetic(int seed);

}  // namespace ingot::verify
