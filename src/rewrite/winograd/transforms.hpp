// The matrices of Winograd's method along one axis.
#pragma once

#include <vector>

namespace ingot::winograd {

using Row = std::vector<double>;
using Matrix = std::vector<Row>;

/// Evaluates polynomials at some points and at infinity, multiplies, and interpolates.
struct Transforms {
  Transforms(int results, int taps);

  Matrix input;    // B^T
  Matrix weights;  // G
  Matrix output;   // A^T
};

Matrix transposed(const Matrix& matrix);

/// The matrix that applies `outer` along one axis, and `inner` along the next.
Matrix kronecker(const Matrix& outer, const Matrix& inner);

}  // namespace ingot::winograd
