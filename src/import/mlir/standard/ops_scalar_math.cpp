// The math and complex dialects. Most of their operations are StableHLO's by other names.
#include "import/mlir/standard/scalars.hpp"

namespace ingot::mlir {
namespace math {
namespace {

const std::map<std::string_view, std::string_view>& synonyms() {
  static const std::map<std::string_view, std::string_view> table{
      {"complex.abs", "stablehlo.abs"},
      {"complex.add", "stablehlo.add"},
      {"complex.atan2", "stablehlo.atan2"},
      {"complex.conj", "chlo.conj"},
      {"complex.cos", "stablehlo.cosine"},
      {"complex.create", "stablehlo.complex"},
      {"complex.div", "stablehlo.divide"},
      {"complex.exp", "stablehlo.exponential"},
      {"complex.expm1", "stablehlo.exponential_minus_one"},
      {"complex.im", "stablehlo.imag"},
      {"complex.log", "stablehlo.log"},
      {"complex.log1p", "stablehlo.log_plus_one"},
      {"complex.mul", "stablehlo.multiply"},
      {"complex.neg", "stablehlo.negate"},
      {"complex.pow", "stablehlo.power"},
      {"complex.re", "stablehlo.real"},
      {"complex.rsqrt", "stablehlo.rsqrt"},
      {"complex.sign", "stablehlo.sign"},
      {"complex.sin", "stablehlo.sine"},
      {"complex.sqrt", "stablehlo.sqrt"},
      {"complex.sub", "stablehlo.subtract"},
      {"complex.tan", "stablehlo.tan"},
      {"complex.tanh", "stablehlo.tanh"},
      {"math.absf", "stablehlo.abs"},
      {"math.absi", "stablehlo.abs"},
      {"math.acos", "chlo.acos"},
      {"math.acosh", "chlo.acosh"},
      {"math.asin", "chlo.asin"},
      {"math.asinh", "chlo.asinh"},
      {"math.atan", "chlo.atan"},
      {"math.atan2", "stablehlo.atan2"},
      {"math.atanh", "chlo.atanh"},
      {"math.cbrt", "stablehlo.cbrt"},
      {"math.ceil", "stablehlo.ceil"},
      {"math.cos", "stablehlo.cosine"},
      {"math.cosh", "chlo.cosh"},
      {"math.ctlz", "stablehlo.count_leading_zeros"},
      {"math.ctpop", "stablehlo.popcnt"},
      {"math.erf", "chlo.erf"},
      {"math.erfc", "chlo.erfc"},
      {"math.exp", "stablehlo.exponential"},
      {"math.expm1", "stablehlo.exponential_minus_one"},
      {"math.floor", "stablehlo.floor"},
      {"math.ipowi", "stablehlo.power"},
      {"math.isfinite", "stablehlo.is_finite"},
      {"math.isinf", "chlo.is_inf"},
      {"math.log", "stablehlo.log"},
      {"math.log1p", "stablehlo.log_plus_one"},
      {"math.powf", "stablehlo.power"},
      {"math.round", "stablehlo.round_nearest_afz"},
      {"math.roundeven", "stablehlo.round_nearest_even"},
      {"math.rsqrt", "stablehlo.rsqrt"},
      {"math.sin", "stablehlo.sine"},
      {"math.sinh", "chlo.sinh"},
      {"math.sqrt", "stablehlo.sqrt"},
      {"math.tan", "stablehlo.tan"},
      {"math.tanh", "stablehlo.tanh"},
  };
  return table;
}

Item synonym_op(Op& op) {
  return result_of(op, synonyms().at(op.syntax().name), same_operands(op, std::max(op.count(), 1)));
}

Item on_floats(const Op& op, int count, const std::function<Expr(const Exprs&)>& function) {
  if (!is_float(op.input(0).dtype())) fail("it takes floats, and not {}", op.input(0).dtype());
  return map(leaves_of(same_operands(op, count)), function);
}

/// The logarithm of a power of the base is whole, and rounding must not bring it just below that.
template <int kBase>
Item logarithm_op(Op& op) {
  return on_floats(op, 1, [](const Exprs& e) {
    const Expr x = cast(e[0], DType::F64);
    const Expr y = log(x) / std::log(kBase);
    return cast(e[0].dtype() == DType::F64 ? where(equal(pow(kBase, round(y)), x), round(y), y) : y,
                e[0].dtype());
  });
}

Item exp2_op(Op& op) {
  return on_floats(op, 1, [](const Exprs& e) { return pow(2, e[0]); });
}

Item truncate_op(Op& op) {
  return on_floats(op, 1,
                   [](const Exprs& e) { return where(less(e[0], 0), ceil(e[0]), floor(e[0])); });
}

Item copy_sign_op(Op& op) {
  return on_floats(op, 2, [](const Exprs& e) {
    return where(less(total_order(e[1]), 0), -abs(e[0]), abs(e[0]));
  });
}

Item clamp_float_op(Op& op) {
  return on_floats(op, 3, [](const Exprs& e) { return maximum(minimum(e[0], e[2]), e[1]); });
}

Item fused_op(Op& op) {
  return on_floats(op, 3, [](const Exprs& e) { return fma(e[0], e[1], e[2]); });
}

Item whole_power_op(Op& op) {
  const Value base = widen(op.real(0));
  return cast(pow(base, cast(as_signed(op.real(1)), base.dtype())), op.real(0).dtype());
}

Item trailing_zeros_op(Op& op) {
  const Value x = op.real(0);
  return result_of(op, "stablehlo.popcnt", {~x & (x - 1)});
}

Value are_equal(const Op& op) {
  const Items x = same_operands(op, 2);
  const Item parts = each(x[0], x[1], [](Value a, Value b) { return equal(a, b); });
  return parts.imag ? parts.real & parts.imag : parts.real;
}

Item angle_op(Op& op) {
  return compute(ScalarOp::Atan2, result_of(op, "complex.im", op.operands()).real,
                 op.input(0).real);
}

}  // namespace
}  // namespace math

Family scalar_math_operators() {
  using namespace math;
  return joined(
      transformed(synonyms(), [](const auto& x) { return Operator{x.first, synonym_op}; }),
      Family{
          {"complex.angle", angle_op},
          {"complex.eq", [](Op& op) { return Item(are_equal(op)); }},
          {"complex.neq", [](Op& op) { return Item(~are_equal(op)); }},
          {"math.clampf", clamp_float_op},
          {"math.copysign", copy_sign_op},
          {"math.cttz", trailing_zeros_op},
          {"math.exp2", exp2_op},
          {"math.fma", fused_op},
          {"math.fpowi", whole_power_op},
          {"math.isnan", [](Op& op) { return Item(is_nan(op.real(0))); }},
          {"math.log10", logarithm_op<10>},
          {"math.log2", logarithm_op<2>},
          {"math.sincos", [](Op& op) { return Items{sin(op.real(0)), cos(op.real(0))}; }},
          {"math.trunc", truncate_op},
      });
}

}  // namespace ingot::mlir
