// Functions of real and complex numbers.
#include "import/mlir/operators.hpp"
#include "ops/special_math.hpp"

namespace ingot::mlir {
namespace {

using enum ScalarOp;

template <ScalarOp kOp>
Item function_op(Op& op) {
  const Item x = op.uniform(1)[0];
  return x.imag ? map_complex({x}, [](const auto& z) { return evaluate(kOp, z[0]); })
                : compute(kOp, x.real);
}

/// Computes in `type` at least, and rounds once.
Item in_wider(const Op& op, int count, DType type,
              const std::function<Expr(const Exprs&)>& function) {
  if (!is_float(op.input(0).dtype())) fail("it is not supported on {}", op.input(0));
  return map(leaves_of(op.uniform(count)), [&](const Exprs& e) {
    return cast(
        function(transformed(
            e, [&](Expr x) { return size_of(x.dtype()) < size_of(type) ? cast(x, type) : x; })),
        e[0].dtype());
  });
}

template <Expr (*kFunction)(Expr)>
Item special_op(Op& op) {
  return in_wider(op, 1, DType::F64, [](const Exprs& e) { return kFunction(e[0]); });
}

template <Expr (*kFunction)(Expr, Expr)>
Item binary_special_op(Op& op) {
  return in_wider(op, 2, DType::F64, [](const Exprs& e) { return kFunction(e[0], e[1]); });
}

Item rsqrt_op(Op& op) {
  if (op.input(0).imag)
    return map_complex(op.uniform(1),
                       [](const auto& z) { return reciprocal(evaluate(Sqrt, z[0])); });
  return in_wider(op, 1, DType::F32, [](const Exprs& e) { return 1 / sqrt(e[0]); });
}

Item logistic_op(Op& op) {
  if (op.input(0).imag)
    return map_complex(op.uniform(1),
                       [](const auto& z) { return reciprocal(evaluate(Exp, -z[0]) + 1); });
  return in_wider(op, 1, DType::F32, [](const Exprs& e) { return 1 / (1 + exp(-e[0])); });
}

Item cbrt_op(Op& op) {
  return op.input(0).imag
             ? map_complex(op.uniform(1), [](const auto& z) { return cube_root(z[0]); })
             : compute(Cbrt, op.real(0));
}

Item atan2_op(Op& op) {
  const Items x = op.uniform(2);
  return x[0].imag ? map_complex(x, [](const auto& z) { return angle(z[0], z[1]); })
                   : compute(Atan2, x[0].real, x[1].real);
}

Item power_op(Op& op) {
  const Items x = op.uniform(2);
  if (x[0].imag) return map_complex(x, [](const auto& z) { return power(z[0], z[1]); });
  return is_integer(x[0].dtype())
             ? map(leaves_of(x), [](const Exprs& e) { return integer_power(e[0], e[1]); })
             : pow(x[0].real, x[1].real);
}

}  // namespace

Family math_operators() {
  return {
      {"@mhlo.erf", function_op<Erf>},
      {"@mhlo.tan", function_op<Tan>},
      {"chlo.acos", function_op<Acos>},
      {"chlo.acosh", function_op<Acosh>},
      {"chlo.asin", function_op<Asin>},
      {"chlo.asinh", function_op<Asinh>},
      {"chlo.atan", function_op<Atan>},
      {"chlo.atanh", function_op<Atanh>},
      {"chlo.bessel_i1e", special_op<bessel_i1e>},
      {"chlo.cosh", function_op<Cosh>},
      {"chlo.digamma", special_op<digamma>},
      {"chlo.erf", function_op<Erf>},
      {"chlo.erf_inv", special_op<inverse_erf>},
      {"chlo.erfc", function_op<Erfc>},
      {"chlo.lgamma", special_op<log_gamma>},
      {"chlo.polygamma", binary_special_op<polygamma>},
      {"chlo.sinh", function_op<Sinh>},
      {"chlo.tan", function_op<Tan>},
      {"chlo.zeta", binary_special_op<zeta>},
      {"stablehlo.atan2", atan2_op},
      {"stablehlo.cbrt", cbrt_op},
      {"stablehlo.cosine", function_op<Cos>},
      {"stablehlo.exponential", function_op<Exp>},
      {"stablehlo.exponential_minus_one", function_op<Expm1>},
      {"stablehlo.log", function_op<Log>},
      {"stablehlo.log_plus_one", function_op<Log1p>},
      {"stablehlo.logistic", logistic_op},
      {"stablehlo.power", power_op},
      {"stablehlo.rsqrt", rsqrt_op},
      {"stablehlo.sine", function_op<Sin>},
      {"stablehlo.sqrt", function_op<Sqrt>},
      {"stablehlo.tan", function_op<Tan>},
      {"stablehlo.tanh", function_op<Tanh>},
  };
}

}  // namespace ingot::mlir
