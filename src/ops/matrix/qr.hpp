// Householder's QR factorisation, in LAPACK's form and with its signs.
#pragma once

#include "ops/matrix/numbers.hpp"

namespace ingot::matrix {

/// Q is the product of the reflections I - taus[k] v v^H, where v is 1 at k and 0 above it.
struct Reflections {
  /// The rest of each v is below the diagonal. A factorisation has R in the other elements.
  Numbers vectors;
  /// A row for each matrix.
  Numbers taus;

  /// Q x, or Q^H x.
  Numbers times(const Numbers& x, bool is_adjoint = false) const;
  /// The first columns of Q.
  Numbers columns(const Sym& count) const;
};

/// As geqrf.
Reflections qr(const Numbers& a);

struct PivotedQr {
  Reflections factors;
  /// A row of int64: for each column of R, the one of the matrix that it stands for.
  Value order;
};

/// As geqp3: each step takes the longest column that is left.
PivotedQr pivoted_qr(const Numbers& a);

}  // namespace ingot::matrix
