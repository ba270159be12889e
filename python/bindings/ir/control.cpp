// The functions of graph/control.hpp, under the same names.
#include "graph/control.hpp"

#include "casters.hpp"

namespace ingot::python {
namespace {

LoopBody as_loop_body(const nb::callable& function) {
  return [&function](Body& body, const Sym& iteration, const Values& carried) {
    return nb::cast<Values>(function(nb::cast(body, nb::rv_policy::reference), iteration, carried));
  };
}

}  // namespace

void bind_ir_control(nb::module_& ir) {
  nb::class_<Body>(ir, "Body")
      .def(nb::init<Graph&>())
      .def_prop_ro("graph", &Body::graph)
      .def("capture", nb::overload_cast<Value>(&Body::capture));
  ir.def("branch", branch).def("bind_dim", bind_dim).def("bind_integer", bind_integer);
  ir.def("require_true",
         [](Value condition, std::string_view why) { require_true(condition, why); });
  ir.def("repeat",
         [](Graph& graph, const Sym& count, const Values& initial, const nb::callable& body) {
           return repeat(graph, count, initial, as_loop_body(body));
         });
  ir.def("repeat_while", [](const Values& initial, const nb::callable& body) {
    return repeat_while(initial, as_loop_body(body));
  });
}

}  // namespace ingot::python
