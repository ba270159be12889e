// The special functions, complex functions and Fourier transform of ops/. A complex scalar is a
// pair.
#include "casters.hpp"
#include "ops/complex_math.hpp"
#include "ops/fourier.hpp"
#include "ops/special_math.hpp"

namespace ingot::python {

void bind_ir_math(nb::module_& ir) {
  ir.def("integer_power", integer_power)
      .def("log_gamma", log_gamma)
      .def("digamma", digamma)
      .def("sum_of_powers", sum_of_powers);
  ir.def("magnitude", [](Expr re, Expr im) { return magnitude({re, im}); });
  ir.def("complex_function", [](ScalarOp op, Expr re, Expr im) {
    const Complex y = evaluate(op, {re, im});
    return std::pair(y.re, y.im);
  });
  ir.def("complex_power", [](Expr base_re, Expr base_im, Expr exponent_re, Expr exponent_im) {
    const Complex y = power({base_re, base_im}, {exponent_re, exponent_im});
    return std::pair(y.re, y.im);
  });
  ir.def("fourier_transform", [](Value x, bool is_forward) {
    return fourier_transform(x, is_forward ? Direction::Forward : Direction::Backward);
  });
}

}  // namespace ingot::python
