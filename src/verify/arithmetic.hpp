// Two other ways for the interpreter to compute, which show what rounding does to a model.
#pragma once

#include <cstdint>

#include "graph/eval/interpreter.hpp"
#include "target/core.hpp"

namespace ingot::verify {

/// Whether rounding to this type is an accident. Rounding to 8 bits or fewer is part of a model.
bool is_approximate(DType type);

/// The largest relative error of one rounding to an approximate type.
double unit_roundoff(DType type);

/// Holds and computes every approximate type as float64.
Arithmetic float64_arithmetic();

inline constexpr DType kAsPreciseAsTf32 = DType::F16;

/// Where a target rounds more coarsely than the model's types say, as its manual allows.
struct CoarseRoundings {
  /// Operands of float32 products keep 10 bits.
  bool has_tf32_products = false;
  /// Attention rounds its weights to the type of its values, if that has 16 bits.
  bool has_narrow_attention_weights = false;
};
CoarseRoundings coarse_roundings_of(const Core& core);

/// Keeps the model's types, and adds to each inexact result a random error, about eight times what
/// any sound order of evaluation makes. Seeds 2n and 2n + 1 give opposite errors, so that a near
/// tie falls each way once.
Arithmetic noisy_arithmetic(int seed, CoarseRoundings coarse);

}  // namespace ingot::verify
