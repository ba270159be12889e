// Scalar functions: what `map` computes at each element, and how `reduce` combines two.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/scalar_op.hpp"

namespace ingot {

/// Straight-line code. Slots are numbered: the parameters first, then one for each step.
struct ScalarFunction {
  struct Step {
    /// A step with no operands is the literal.
    ScalarOp op;
    std::vector<int> operands;
    /// Also holds the type of every step.
    Scalar literal;

    DType dtype() const { return literal.dtype(); }
    bool operator==(const Step&) const = default;
  };

  std::vector<DType> parameters;
  std::vector<Step> steps;
  std::vector<int> results;

  DType slot_type(int slot) const;
  bool operator==(const ScalarFunction&) const = default;
  std::string str() const;
};

/// A scalar in a function that is being traced. It has the operators of arithmetic.hpp.
class Expr {
 public:
  Expr(ScalarFunction* function, int slot) : function_(function), slot_(slot) {}

  DType dtype() const { return function_->slot_type(slot_); }
  int slot() const { return slot_; }

  /// A literal in the same function.
  Expr literal(Scalar value) const;
  static Expr apply(ScalarOp op, DType type, std::span<const Expr> operands);

 private:
  ScalarFunction* function_;
  int slot_;
};

using Exprs = std::vector<Expr>;

ScalarFunction trace(std::vector<DType> parameters, const std::function<Exprs(const Exprs&)>& body);

}  // namespace ingot
