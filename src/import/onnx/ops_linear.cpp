// Products of matrices and tensors.
#include "import/onnx/einsum.hpp"
#include "import/onnx/operators.hpp"

namespace ingot::onnx {
namespace {

Value scaled(Value x, double factor) {
  return factor == 1 ? x : cast(widened(x) * factor, x.dtype());
}

Value gemm_op(Op& op) {
  const auto matrix = [&](int position, std::string_view transposed) {
    const Value x = op.input(position);
    if (x.rank() != 2) fail("input {} must be a matrix, but is {}", position, x.type());
    return op.flag(transposed) ? transpose(x, {1, 0}) : x;
  };
  const Value a = matrix(0, "transA");
  const Value b = matrix(1, "transB");
  const Value y = scaled(matmul(a, b), op.real("alpha", 1));
  const Value c = op.optional_input(2);
  const double beta = op.real("beta", 1);
  op.ignore({"broadcast"});
  return c && beta != 0 ? y + broadcast_to(scaled(c, beta), y.shape()) : y;
}

}  // namespace

Family linear_operators() {
  return {
      {"Einsum", [](Op& op) { return einsum(op.text("equation"), op.inputs()); }},
      {"Gemm", gemm_op},
      {"MatMul", [](Op& op) { return matmul(op.input(0), op.input(1)); }},
  };
}

}  // namespace ingot::onnx
