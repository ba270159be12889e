// The instructions that multiply narrow numbers and add the products into lanes of 32 bits.
#pragma once

#include <cstdint>
#include <span>

#include "ingot/dtype.hpp"

namespace ingot {

struct DotInstruction {
  /// What the emitter builds around the intrinsic.
  enum class Form : uint8_t {
    /// It takes the sums, lhs and rhs, and gives the new sums.
    Accumulates,
    /// The same, but it takes rhs before lhs, which can then be one element of a register.
    AccumulatesByElement,
    /// It takes lhs and rhs, and gives int32 terms that are still to be added.
    GivesTerms,
    /// It gives sums of pairs in int16. They saturate unless lhs is from 0 to 127.
    GivesSaturatedPairs,
    /// It takes the numbers of the matrix registers that hold the sums, lhs and rhs.
    MultipliesMatrices,
  };

  /// As runtime/embedded/cpu.hpp names it.
  const char* feature;
  DType lhs;
  DType rhs;
  /// Of the sums.
  int lanes;
  /// As LLVM names it.
  const char* intrinsic;
  Form form;

  bool is_exact() const { return form != Form::GivesSaturatedPairs; }
};

/// The best come first. A target multiplies the types of the first exact one that it has for its
/// vectors, and int16 if it has none.
std::span<const DotInstruction> dot_instructions();

}  // namespace ingot
