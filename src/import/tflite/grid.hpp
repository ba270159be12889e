// Integers that stand for real numbers, as real = (stored - zero_point) * scale.
#pragma once

#include <functional>

#include "graph/graph.hpp"
#include "import/tflite/fixed_point.hpp"

namespace ingot::tflite {

/// The activations that operators have built in, in the schema's order.
enum class Activation : uint8_t { None, Relu, ReluMinus1To1, Relu6, Tanh, SignBit };

/// For floats and plain integers.
Value activate(Value x, Activation activation);

/// The numbers that a quantised tensor can hold.
struct Grid {
  Grid(DType dtype, float scale, int32_t zero_point);

  /// Only the numbers between two others.
  Grid between(float least, float most) const;
  Grid within(Activation activation) const;

  /// From a stored integer to an int32 count of steps from zero, and back, saturating.
  Expr steps(Expr stored) const;
  Expr store(Expr steps) const;
  /// The nearest stored integer, with ties away from zero.
  Expr quantize(Expr real) const;

  DType dtype;
  float scale;
  int32_t zero_point;
  int32_t low;
  int32_t high;
};

/// Rescales int32 or int64 sums onto a grid. There is one multiplier, or one for each position
/// along the last axis.
Value requantize(Value sums, std::vector<Multiplier> multipliers, const Grid& grid);

/// The same for int32 sums and one real factor, with one rounding, whose ties go away from zero.
Value requantize_once(Value sums, double factor, const Grid& grid);

/// `function` of each byte, from a table that the compile fills.
Value tabulate(Value bytes, const std::function<Expr(Expr)>& function);

/// A real function from one grid to another, by a table; int16 is interpolated between its entries.
Value tabulate(Value x, const Grid& from, const Grid& to,
               const std::function<float(float)>& function);

}  // namespace ingot::tflite
