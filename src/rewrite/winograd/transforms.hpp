// The matrices of Winograd's method along one axis.
#pragma once

#include <vector>

namespace ingot::winograd {

using Row = std::vector<double>;
using Matrix = std::vector<Row>;

/// Evaluates polynomials at some points and at infinity, multiplies, and interpolates.
struct Transforms {
  Matrix input;    // B^T
  Matrix weights;  // G
  Matrix output;   // A^T
};

Transforms for_floats(int results, int taps);

/// For 2 or 4 results of 3 taps, or one of one. All three hold whole numbers, so the results come
/// out `gain_of_integers` times too large.
Transforms for_integers(int results, int taps);
int gain_of_integers(int results);

Matrix transposed(const Matrix& matrix);

/// The matrix that applies `outer` along one axis, and `inner` along the next.
Matrix kronecker(const Matrix& outer, const Matrix& inner);

}  // namespace ingot::winograd
