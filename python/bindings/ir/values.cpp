// Sizes, graphs, their values, and the arithmetic that values share with traced scalars.
#include "../arrays.hpp"
#include "base/complex.hpp"
#include "casters.hpp"
#include "graph/printer.hpp"

namespace ingot::python {
namespace {

using namespace nb::literals;

void bind_sizes(nb::module_& ir) {
  nb::class_<Symbolic> size(ir, "Sym");
  const auto binary = [&](const std::string& name, Sym (*op)(const Sym&, const Sym&)) {
    size.def(("__" + name + "__").c_str(),
             [=](const Symbolic& a, const Sym& b) { return op(a.size, b); }, nb::is_operator());
    size.def(("__r" + name + "__").c_str(),
             [=](const Symbolic& a, const Sym& b) { return op(b, a.size); }, nb::is_operator());
  };
  binary("add", operator+);
  binary("sub", operator-);
  binary("mul", operator*);
  binary("floordiv", operator/);
  binary("mod", operator%);
  size.def("__neg__", [](const Symbolic& x) { return -x.size; })
      .def(
          "__eq__", [](const Symbolic& a, const Sym& b) { return a.size == b; }, nb::is_operator())
      .def("__hash__", [](const Symbolic& x) { return x.size.hash() >> 2; })
      .def("__bool__",
           [](const Symbolic& x) -> bool { fail("{} is known only at run time", x.size); })
      .def("__repr__", [](const Symbolic& x) { return x.size.str(); });
  ir.def("dim", &Sym::dim)
      .def("min_size", [](const Sym& a, const Sym& b) { return min(a, b); })
      .def("max_size", [](const Sym& a, const Sym& b) { return max(a, b); })
      .def("provably_le", provably_le)
      .def("estimate", estimate)
      .def("linearize", [](const Index& i, const Shape& shape) { return linearize(i, shape); })
      .def("delinearize", [](const Sym& i, const Shape& shape) { return delinearize(i, shape); });
}

/// `T` is Value or Expr. A number takes the type of the last operand that isn't one.
template <Operand T>
T apply_to(ScalarOp op, const std::vector<std::variant<T, Literal>>& given) {
  const auto is_typed = [](const auto& x) { return x.index() == 0; };
  const auto like = std::find_if(given.rbegin(), given.rend() - (op == ScalarOp::Select), is_typed);
  if (given.size() != info(op).arity || like == given.rend() - (op == ScalarOp::Select))
    fail("{} needs {} operands, and a type for its numbers", info(op).name, info(op).arity);
  const T& typed = std::get<T>(*like);
  const std::vector<T> operands = transformed(given, [&](const std::variant<T, Literal>& x) {
    return is_typed(x) ? std::get<T>(x)
                       : typed.literal(as_scalar(std::get<Literal>(x), typed.dtype()));
  });
  return T::apply(op, result_type(op, transformed(operands, std::mem_fn(&T::dtype))), operands);
}

template <Operand T>
nb::class_<T> bind_arithmetic(nb::module_& ir, const char* class_name) {
  using enum ScalarOp;
  using Other = std::variant<T, Literal>;
  nb::class_<T> type(ir, class_name);
  const auto binary = [&](const std::string& name, const std::string& reflected, ScalarOp op) {
    type.def(("__" + name + "__").c_str(),
             [=](const T& a, const Other& b) { return apply_to<T>(op, {a, b}); },
             nb::is_operator());
    type.def(("__" + reflected + "__").c_str(),
             [=](const T& a, const Other& b) { return apply_to<T>(op, {b, a}); },
             nb::is_operator());
  };
  for (const auto& [name, op] :
       std::initializer_list<std::pair<std::string, ScalarOp>>{{"add", Add},
                                                               {"sub", Sub},
                                                               {"mul", Mul},
                                                               {"truediv", Div},
                                                               {"mod", Rem},
                                                               {"pow", Pow},
                                                               {"and", And},
                                                               {"or", Or},
                                                               {"xor", Xor},
                                                               {"lshift", ShiftLeft},
                                                               {"rshift", ShiftRight}})
    binary(name, "r" + name, op);
  binary("lt", "gt", Less);
  binary("le", "ge", LessEqual);
  ir.def("apply", apply_to<T>);
  return type.def("__neg__", [](const T& x) { return -x; })
      .def("__invert__", [](const T& x) { return ~x; })
      .def("__abs__", [](const T& x) { return abs(x); })
      .def("__bool__", [](const T&) -> bool { fail("a value is known only at run time"); })
      .def_prop_ro("dtype", &T::dtype)
      .def("cast", [](const T& x, DType to) { return cast(x, to); })
      .def("bitcast", [](const T& x, DType to) { return bitcast(x, to); })
      .def("literal", [](const T& x, const Literal& number) {
        return x.literal(as_scalar(number, x.dtype()));
      });
}

void bind_graph(nb::module_& ir) {
  nb::class_<Graph>(ir, "Graph")
      .def(nb::init<>())
      .def(
          "add_input",
          [](Graph& graph, std::string name, DType dtype, Shape shape, bool is_weight) {
            return graph.add_input(std::move(name), {dtype, std::move(shape)}, is_weight);
          },
          "name"_a, "dtype"_a, "shape"_a, "is_weight"_a = false)
      .def("add_output", &Graph::add_output)
      .def("add_update", &Graph::add_update)
      .def("set_state_count", &Graph::set_state_count)
      .def("require_le", [](Graph& graph, const Sym& a, const Sym& b,
                            std::string_view why) { graph.require_le(a, b, why); })
      .def("require_equal", &Graph::require_equal)
      .def(
          "set_origin",
          [](Graph& graph, std::string name, std::string op_type) {
            graph.set_origin(std::make_shared<Origin>(Origin{std::move(name), std::move(op_type)}));
          })
      .def("constant",
           [](Graph& graph, nb::handle array) {
             BorrowedArrays arrays;
             const Tensor given = as_parts(arrays.borrow(array));
             const Tensor copy(given.dtype(), given.shape());
             std::ranges::copy(given.bytes(), copy.bytes().begin());
             return constant(graph, copy);
           })
      .def("full", [](Graph& graph, const Shape& shape, const Literal& number,
                      DType dtype) { return full(graph, shape, as_scalar(number, dtype)); })
      .def("iota",
           [](Graph& graph, const Shape& shape, int axis) { return iota(graph, shape, axis); })
      .def("iota",
           [](Graph& graph, const Shape& shape, const std::function<Sym(const Index&)>& element) {
             return iota(graph, shape, element);
           })
      .def("dim_value", dim_value)
      .def("__str__", [](const Graph& graph) { return print(graph); });
}

}  // namespace

void bind_ir(nb::module_& ir) {
  bind_sizes(ir);
  bind_graph(ir);
  bind_arithmetic<Expr>(ir, "Expr");
  bind_arithmetic<Value>(ir, "Value")
      .def_prop_ro("shape", &Value::shape)
      .def_prop_ro("rank", &Value::rank)
      .def_prop_ro("graph", &Value::graph, nb::rv_policy::reference)
      .def("__repr__", [](Value x) { return x.type().str(); });
}

}  // namespace ingot::python
