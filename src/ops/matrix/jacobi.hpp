// Jacobi's method: rotations of pairs of rows, until a Hermitian form of the rows is diagonal.
#pragma once

#include "ops/matrix/numbers.hpp"

namespace ingot::matrix {

/// The form whose element (p, q) is an inner product with the row q of the rotated matrix.
enum class Form : uint8_t {
  /// Of its own row p, so that the rows end up orthogonal.
  Gram,
  /// Of the rotations' row p, so that those end up as eigenvectors.
  Rayleigh,
};

struct Rotated {
  /// `rotations` times the matrix.
  Numbers rows;
  /// Unitary, but for rounding.
  Numbers rotations;
  /// For each matrix, with two axes of size 1, whether the sweeps ran out.
  Value is_unfinished;
};

/// The matrices are square and of float64, with elements up to about 1. It stops once the form is
/// diagonal to the precision of `wanted`, or at a NaN. No matrix's result depends on the others.
Rotated diagonalize(const Numbers& a, Form form, DType wanted);

}  // namespace ingot::matrix
