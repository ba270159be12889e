// Eigenvalues of Hermitian matrices, and singular values. Both are computed in float64.
#pragma once

#include "ops/matrix/numbers.hpp"

namespace ingot::matrix {

struct Eigensystem {
  /// In ascending order.
  Value values;
  /// A column for each.
  Numbers vectors;
  /// For each matrix, whether it isn't finite, or the method didn't converge.
  Value has_failed;
};

/// Reads only the lower triangle, or only the upper one.
Eigensystem hermitian_eigensystem(const Numbers& a, bool is_lower);

struct Svd {
  Numbers u;
  /// In descending order.
  Value values;
  Numbers v_adjoint;
  Value has_failed;
};

/// With `is_full`, both factors are square. Their columns are orthonormal whatever the rank.
Svd svd(const Numbers& a, bool is_full);

}  // namespace ingot::matrix
