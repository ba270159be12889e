// A kernel's scalar, at all points of the loops around it.
#pragma once

#include <optional>
#include <span>

#include "graph/builder.hpp"

namespace ingot::kernels {

/// All of these are at least 0.
using Facts = std::vector<Sym>;

/// A fact that stands for any condition on data. Nothing implies it.
inline Sym unknown_fact() { return Sym::dim("?data") - 1; }

struct Element {
  /// Its axes are the outermost loops, as in a LoopNest.
  Value value;
  /// Of an int64 that depends on sizes and counters alone.
  std::optional<Sym> exact = {};
  /// Of a bool: the facts that hold just where it is true, and just where it is false.
  Facts if_true = {unknown_fact()};
  Facts if_false = {unknown_fact()};
  /// It is zero where any of these fails, as a read of padding is.
  Facts inside = {};
  /// If it is everywhere an element of an input or of a constant, that tensor.
  Value source = {};
};

/// Applies an operation to elements of any depths.
Value at_deepest(ScalarOp op, DType type, const std::vector<Element>& operands);

Element negated(const Element& condition);
Element both(const Element& a, const Element& b);
Element either(const Element& a, const Element& b);
Element chosen(const Element& condition, const Element& a, const Element& b);

/// Whether one of `facts` shows that `x` is at least 0.
bool implies(std::span<const Sym> facts, const Sym& x);

}  // namespace ingot::kernels
