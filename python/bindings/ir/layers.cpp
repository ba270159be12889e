// The composites of ops/, under the same names.
#include "casters.hpp"
#include "ops/composites.hpp"
#include "ops/transposed_convolution.hpp"
#include "ops/weight_gradient.hpp"

namespace ingot::python {

using namespace nb::literals;

void bind_ir_layers(nb::module_& ir) {
  nb::class_<WindowAxis>(ir, "WindowAxis")
      .def(nb::init<Sym, int64_t, int64_t, Sym, Sym>(), "size"_a, "stride"_a = 1, "dilation"_a = 1,
           "pad_before"_a = 0, "pad_after"_a = 0)
      .def_ro("size", &WindowAxis::size)
      .def_ro("stride", &WindowAxis::stride)
      .def_ro("dilation", &WindowAxis::dilation)
      .def_ro("pad_before", &WindowAxis::pad_before)
      .def_ro("pad_after", &WindowAxis::pad_after);
  ir.def("windows", [](Value image, const Window& window, const Literal& fill) {
    return windows(image, window, as_scalar(fill, image.dtype()));
  });
  ir.def("convolution", convolution)
      .def("transposed_convolution", transposed_convolution)
      .def("weight_gradient", weight_gradient)
      .def("softmax", softmax)
      .def("log_softmax", log_softmax)
      .def("layer_norm", layer_norm)
      .def("rms_norm", rms_norm);
}

}  // namespace ingot::python
