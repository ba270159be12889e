#include "import/mlir/tosa/common.hpp"

namespace ingot::mlir::tosa {

Values operands(const Op& op, int count) {
  if (op.count() != count)
    fail("it takes {} operand{} in TOSA 1.0, and has {}", count, count == 1 ? "" : "s", op.count());
  return transformed(sequence(0, count), [&](int i) { return op.real(i); });
}

Value of_rank(const Op& op, int position, int rank) {
  if (op.real(position).rank() != rank)
    fail("operand {} must have rank {}, but is {}", position, rank, op.input(position));
  return op.real(position);
}

Value single(const Op& op, int position) {
  if (product(op.real(position).shape()) != 1)
    fail("operand {} must have one element, but is {}", position, op.input(position));
  return folded(reshape(op.real(position), {}));
}

Value zero_point(const Op& op, int position, DType type) {
  const Value x = single(op, position);
  if (is_float(x.dtype()) != is_float(type) || size_of(x.dtype()) != size_of(type))
    fail("operand {} must be a zero point of {}, but is {}", position, type, op.input(position));
  const std::optional<Tensor> known = op.graph().statics().tensor(x);
  if (is_float(type) && known && get_element(*known, 0).to_double() != 0)
    fail("the zero point of floats must be 0");
  return folded(cast(x, type));
}

bool flag(const Op& op, Key key) {
  return case_of(op, key, {"false", "true", "0", "1"}, true) % 2 == 1;
}

int case_of(const Op& op, Key key, std::initializer_list<std::string_view> cases,
            bool has_default) {
  if (has_default && !op.find(key)) return 0;
  const std::string_view given = op.attribute(key).text;
  if (!contains(cases, given))
    fail("{} is one of {}, and not {}", key.generic, fmt::join(cases, ", "), quote(given));
  return std::ranges::find(cases, given) - cases.begin();
}

Window window_of(const Op& op, const Shape& sizes, bool is_dilated) {
  const int rank = sizes.size();
  const std::vector<int64_t> strides = op.positive("stride", rank, std::nullopt);
  const std::vector<int64_t> margins = op.integers("pad", 2 * rank);
  if (std::ranges::min(margins) < 0) fail("'pad' must not be negative");
  return transformed(sequence(0, rank), [&](int i) {
    return WindowAxis{sizes[i], strides[i], is_dilated ? op.positive("dilation", rank)[i] : 1,
                      margins[2 * i], margins[2 * i + 1]};
  });
}

bool ignores_nan(const Op& op, Value x) {
  return case_of(op, "nan_mode", {"PROPAGATE", "IGNORE"}, true) == 1 && is_float(x.dtype());
}

Expr extreme(ScalarOp which, Expr a, Expr b, bool ignores_nan) {
  const Expr chosen = compute(which, a, b);
  return ignores_nan ? where(is_nan(a), b, where(is_nan(b), a, chosen)) : chosen;
}

Expr saturated(Expr x, DType type) {
  if (x.dtype() == type) return x;
  const auto bound = [&](Scalar extreme) { return x.literal(extreme.cast(x.dtype())); };
  return cast(minimum(maximum(x, bound(Scalar::lowest(type))), bound(Scalar::highest(type))), type);
}

Family operators() {
  return joined(elementwise_operators(), layer_operators(), layout_operators(),
                reduction_operators(), scaling_operators());
}

}  // namespace ingot::mlir::tosa
