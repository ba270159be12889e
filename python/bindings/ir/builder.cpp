// The functions of graph/builder.hpp, under the same names.
#include "casters.hpp"

namespace ingot::python {
namespace {

using namespace nb::literals;

void bind_movement(nb::module_& ir) {
  ir.def(
      "view",
      [](Value x, const Shape& shape, const std::function<Index(const Index&)>& source,
         const std::optional<Literal>& fill) {
        return view(x, shape, source,
                    fill ? std::optional(as_scalar(*fill, x.dtype())) : std::nullopt);
      },
      "x"_a, "shape"_a, "source"_a, "fill"_a = nb::none());
  ir.def("pad", [](Value x, const Shape& before, const Shape& after, const Literal& fill) {
    return pad(x, before, after, as_scalar(fill, x.dtype()));
  });
  ir.def("slice", slice, "x"_a, "axis"_a, "start"_a, "count"_a, "step"_a = 1);
  ir.def("scatter", scatter, "data"_a, "updates"_a, "target"_a, "op"_a = nb::none());
  ir.def("stored", stored)
      .def("reshape", reshape)
      .def("transpose", transpose)
      .def("move_axis", move_axis)
      .def("unsqueeze", unsqueeze)
      .def("squeeze", squeeze)
      .def("broadcast_to", broadcast_to)
      .def("broadcast_together", broadcast_together)
      .def("concat", concat)
      .def("gather", gather)
      .def("take", take);
}

void bind_reductions(nb::module_& ir) {
  ir.def("reduce", nb::overload_cast<Value, ScalarOp, const Axes&, bool>(reduce), "x"_a, "op"_a,
         "axes"_a, "keep_dims"_a = false);
  ir.def(
      "reduce_together",
      [](const Values& operands, const Axes& axes, const std::vector<Literal>& identity,
         const Combiner& combine, bool keep_dims) {
        const auto typed = [&](int i) { return as_scalar(identity.at(i), operands[i].dtype()); };
        return reduce(operands, axes, transformed(sequence(0, operands.size()), typed), combine,
                      keep_dims);
      },
      "operands"_a, "axes"_a, "identity"_a, "combine"_a, "keep_dims"_a = false);
  ir.def("sum", sum, "x"_a, "axes"_a, "keep_dims"_a = false);
  ir.def("mean", mean, "x"_a, "axes"_a, "keep_dims"_a = false);
  ir.def("arg_extreme", arg_extreme, "x"_a, "op"_a, "axis"_a, "last_of_equals"_a = false,
         "keep_dims"_a = false);
  // As `cumulative` along the last axis, with any associative function.
  ir.def("scan", [](Value x, const Literal& identity, const std::function<Expr(Expr, Expr)>& op) {
    ScalarFunction combiner = trace({x.dtype(), x.dtype()},
                                    [&](const Exprs& both) { return Exprs{op(both[0], both[1])}; });
    const prim::Scan scan{{1, std::move(combiner), {as_scalar(identity, x.dtype())}}};
    return Value(&x.graph().add(scan, {x}), 0);
  });
  ir.def("cumulative", cumulative)
      .def("sort_order", sort_order)
      .def("argsort", argsort)
      .def("true_positions", true_positions)
      .def("contract", contract)
      .def("matmul", matmul);
}

}  // namespace

void bind_ir_builder(nb::module_& ir) {
  ir.def("map", [](const Values& operands, const nb::callable& body) {
    return map(operands, [&](const Exprs& x) { return nb::cast<Expr>(body(*nb::cast(x))); });
  });
  ir.def("widen", widen);
  bind_movement(ir);
  bind_reductions(ir);
}

}  // namespace ingot::python
