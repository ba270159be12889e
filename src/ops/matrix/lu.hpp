// Gaussian elimination with partial pivoting.
#pragma once

#include "ops/matrix/numbers.hpp"

namespace ingot::matrix {

struct Lu {
  /// U, and below the diagonal L, whose own diagonal is 1.
  Numbers factors;
  /// For each step, the int64 number of the row that it exchanged with its own.
  Value pivots;
};

/// As LAPACK's getrf. A column without a pivot is left as it is.
Lu lu(const Numbers& a);

}  // namespace ingot::matrix
