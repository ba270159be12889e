// The composites of ops/, under the same names.
#include "../custom.hpp"
#include "casters.hpp"
#include "ops/attention/softmax_product.hpp"
#include "ops/composites.hpp"
#include "ops/random_draws.hpp"
#include "ops/transposed_convolution.hpp"
#include "ops/weight_gradient.hpp"

namespace ingot::python {

using namespace nb::literals;

namespace {

void bind_random_draws(nb::module_& ir) {
  nb::class_<RandomDraws>(ir, "RandomDraws")
      .def("__init__",
           [](RandomDraws* self, Graph& graph) {
             // A new dimension's name is unique in the model, and the same in every compile.
             new (self) RandomDraws{call_key(graph, CallKey::Seed),
                                    named_stream(0, graph.fresh_dim().str())};
           })
      .def("bits", &RandomDraws::bits, "shape"_a, "use"_a = 0)
      .def("uniform", &RandomDraws::uniform, "shape"_a, "dtype"_a, "use"_a = 0)
      .def("normal", &RandomDraws::normal)
      .def("exponential", &RandomDraws::exponential);
}

}  // namespace

void bind_ir_layers(nb::module_& ir) {
  bind_random_draws(ir);
  ir.def("apply_custom",
         [](Graph& graph, const Operator& op, const Values& inputs, const nb::dict& attributes) {
           return apply_custom(graph, op.custom, inputs, attribute_values(*op.custom, attributes));
         });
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
      .def("safe_softmax", safe_softmax)
      .def("log_softmax", log_softmax)
      .def("layer_norm", layer_norm)
      .def("rms_norm", rms_norm);
}

}  // namespace ingot::python
