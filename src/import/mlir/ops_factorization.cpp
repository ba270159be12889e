// The factorisations for which JAX calls LAPACK. Options are the codes of LAPACK's letters, and a
// last result that isn't 0 tells JAX to give NaN.
#include "import/mlir/operators.hpp"
#include "ops/matrix/lu.hpp"
#include "ops/matrix/qr.hpp"
#include "ops/matrix/spectra.hpp"

namespace ingot::mlir {
namespace {

using matrix::Numbers;

Item item_of(const Numbers& x) { return {x.real, x.imag}; }

Numbers matrices_in(const Op& op, int position) {
  const Item& x = op.input(position);
  if (x.rank() < 2 || (x.real.dtype() != DType::F32 && x.real.dtype() != DType::F64) ||
      x.dtype() != op.input(0).dtype())
    fail("operand {} must be matrices of f32, f64 or their complex numbers, but is {}", position,
         x);
  return {x.real, x.imag};
}

int64_t letter(const Op& op, const char* key, std::string_view allowed) {
  const int64_t code = op.integer(key);
  if (!contains(allowed, code)) fail("its {} must be the code of one of {}", key, allowed);
  return code;
}

Value counted_from_one(Value positions) { return cast(positions + 1, DType::I32); }

Items lu_op(Op& op) {
  const auto [factors, pivots] = matrix::lu(matrices_in(op, 0));
  const Numbers diagonal = matrix::diagonal(factors);
  const Value places = counted_from_one(matrix::offsets(diagonal, -1));
  const Value first_zero = reduce(where(equal(matrix::rough_size(diagonal), 0), places, INT32_MAX),
                                  ScalarOp::Min, {-2, -1});
  return {item_of(factors), counted_from_one(pivots),
          where(equal(first_zero, INT32_MAX), 0, first_zero)};
}

Item taus_of(const matrix::Reflections& q) {
  return each(item_of(q.taus), [](Value x) { return squeeze(x, {-2}); });
}

Items qr_op(Op& op) {
  const matrix::Reflections q = matrix::qr(matrices_in(op, 0));
  return {item_of(q.vectors), taus_of(q)};
}

Items pivoted_qr_op(Op& op) {
  const Value fixed = op.real(1);
  require_true(reduce(equal(fixed, 0), ScalarOp::And, sequence(0, fixed.rank())),
               "all columns must be free to move");
  const auto [q, order] = matrix::pivoted_qr(matrices_in(op, 0));
  return {item_of(q.vectors), counted_from_one(squeeze(order, {-2})), taus_of(q)};
}

matrix::Reflections reflections_in(const Op& op) {
  const Numbers vectors = matrices_in(op, 0);
  const Item& given = op.input(1);
  if (given.dtype() != op.input(0).dtype() || given.rank() == 0)
    fail("{} can't be the factors of the reflections in {}", given, op.input(0));
  const Sym count = given.real.dim(-1);
  op.graph().require_le(count, min(vectors.rows(), vectors.columns()),
                        "there are more factors than reflections");
  const Item taus = each(with_shape(given, vectors.batch_and({count})),
                         [](Value x) { return unsqueeze(x, {-2}); });
  return {vectors, {taus.real, taus.imag}};
}

Item columns_of_q_op(Op& op) {
  const matrix::Reflections q = reflections_in(op);
  return item_of(q.columns(q.vectors.columns()));
}

Item product_with_q_op(Op& op) {
  const matrix::Reflections q = reflections_in(op);
  const bool is_left = op.integer("left") != 0;
  const Item given = item_of(is_left ? matrices_in(op, 2) : adjoint(matrices_in(op, 2)));
  const Item x = with_shape(given, q.vectors.batch_and({q.vectors.rows(), given.real.dim(-1)}));
  const Numbers y = q.times({x.real, x.imag}, (op.integer("transpose") != 0) == is_left);
  return item_of(is_left ? y : adjoint(y));
}

Items eigensystem_op(Op& op) {
  letter(op, "mode", "NV");
  const Numbers given = matrices_in(op, 0);
  const Item a = with_shape(item_of(given), given.batch_and({given.rows(), given.rows()}));
  const auto [values, vectors, has_failed] =
      matrix::hermitian_eigensystem({a.real, a.imag}, letter(op, "uplo", "LU") == 'L');
  return {item_of(vectors), values, cast(has_failed, DType::I32)};
}

Items svd_op(Op& op) {
  const Numbers a = matrices_in(op, 0);
  const int64_t mode = letter(op, "mode", "ANS");
  const auto is_square = [&](int result) {
    const std::vector<int64_t>& shape = op.result_type(result).shape;
    return shape.size() >= 2 && shape.back() == shape[shape.size() - 2];
  };
  // Vectors that aren't wanted may be declared in either size.
  const bool is_full = mode == 'N' ? is_square(2) && is_square(3) : mode == 'A';
  const auto [u, values, v_adjoint, has_failed] = matrix::svd(a, is_full);
  return {op.input(0), values, item_of(u), item_of(v_adjoint), cast(has_failed, DType::I32)};
}

}  // namespace

Family factorization_operators() {
  return {
      {"@ProductOfElementaryHouseholderReflectors", columns_of_q_op},
      {"@Qr", qr_op},
      {"@lapack_cgeqp3_ffi", pivoted_qr_op},
      {"@lapack_cgeqrf_ffi", qr_op},
      {"@lapack_cgesdd_ffi", svd_op},
      {"@lapack_cgesvd_ffi", svd_op},
      {"@lapack_cgetrf_ffi", lu_op},
      {"@lapack_cheevd_ffi", eigensystem_op},
      {"@lapack_cungqr_ffi", columns_of_q_op},
      {"@lapack_cunmqr_ffi", product_with_q_op},
      {"@lapack_dgeqp3_ffi", pivoted_qr_op},
      {"@lapack_dgeqrf_ffi", qr_op},
      {"@lapack_dgesdd_ffi", svd_op},
      {"@lapack_dgesvd_ffi", svd_op},
      {"@lapack_dgetrf_ffi", lu_op},
      {"@lapack_dorgqr_ffi", columns_of_q_op},
      {"@lapack_dormqr_ffi", product_with_q_op},
      {"@lapack_dsyevd_ffi", eigensystem_op},
      {"@lapack_sgeqp3_ffi", pivoted_qr_op},
      {"@lapack_sgeqrf_ffi", qr_op},
      {"@lapack_sgesdd_ffi", svd_op},
      {"@lapack_sgesvd_ffi", svd_op},
      {"@lapack_sgetrf_ffi", lu_op},
      {"@lapack_sorgqr_ffi", columns_of_q_op},
      {"@lapack_sormqr_ffi", product_with_q_op},
      {"@lapack_ssyevd_ffi", eigensystem_op},
      {"@lapack_zgeqp3_ffi", pivoted_qr_op},
      {"@lapack_zgeqrf_ffi", qr_op},
      {"@lapack_zgesdd_ffi", svd_op},
      {"@lapack_zgesvd_ffi", svd_op},
      {"@lapack_zgetrf_ffi", lu_op},
      {"@lapack_zheevd_ffi", eigensystem_op},
      {"@lapack_zungqr_ffi", columns_of_q_op},
      {"@lapack_zunmqr_ffi", product_with_q_op},
  };
}

}  // namespace ingot::mlir
