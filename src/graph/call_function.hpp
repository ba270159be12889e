#pragma once

#include "base/vectors.hpp"
#include "graph/expr.hpp"

namespace ingot {

/// Repeats the steps of `function` in the function that is being traced. It needs an argument.
inline Exprs call_function(const ScalarFunction& function, Exprs arguments) {
  for (const ScalarFunction::Step& step : function.steps) {
    arguments.push_back(step.operands.empty()
                            ? arguments[0].literal(step.literal)
                            : Expr::apply(step.op, step.dtype(), picked(arguments, step.operands)));
  }
  return picked(arguments, function.results);
}

}  // namespace ingot
