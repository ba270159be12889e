// Sources and maps.
#include "base/check.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/static_values.hpp"

namespace ingot {

Value constant(Graph& graph, Tensor tensor) {
  return {&graph.add(prim::Constant{std::move(tensor)}, {}), 0};
}

Value folded(Value x) {
  const std::optional<Tensor> tensor =
      x.node().is_constant ? StaticValues().tensor(x) : std::nullopt;
  return tensor ? constant(x.graph(), *tensor) : x;
}

Value constant(Graph& graph, Scalar value) {
  const Tensor tensor(value.dtype(), {});
  set_element(tensor, 0, value);
  return constant(graph, tensor);
}

Value full(Graph& graph, const Shape& shape, Scalar value) {
  return broadcast_to(constant(graph, value), shape);
}

Value iota(Graph& graph, const Shape& shape, const std::function<Sym(const Index&)>& element) {
  return {&graph.add(prim::Iota{shape, element(index_variables(shape))}, {}), 0};
}

Value iota(Graph& graph, const Shape& shape, int axis) {
  return iota(graph, shape, [&](const Index& i) { return i[normalize_axis(axis, shape.size())]; });
}

Value dim_value(Graph& graph, const Sym& size) {
  if (size.is_constant()) return constant(graph, Scalar(DType::I64, size.constant_term()));
  return iota(graph, {}, [&](const Index&) { return size; });
}

Value shape_value(Graph& graph, const Shape& sizes) {
  if (std::ranges::all_of(sizes, &Sym::is_constant)) {
    const Tensor tensor(DType::I64, {std::ssize(sizes)});
    std::ranges::transform(sizes, tensor.elements<int64_t>().begin(), &Sym::constant_term);
    return constant(graph, tensor);
  }
  const auto element = [&](const Sym& size) { return reshape(dim_value(graph, size), {1}); };
  return concat(transformed(sizes, element), 0);
}

Value map(const Values& operands, const std::function<Expr(const Exprs&)>& body) {
  ScalarFunction function = trace(transformed(operands, [](Value x) { return x.dtype(); }),
                                  [&](const Exprs& elements) { return Exprs{body(elements)}; });
  Values broadcast = broadcast_together(operands);
  if (function.results[0] < operands.size()) return broadcast[function.results[0]];
  return {&operands[0].graph().add(prim::Map{std::move(function)}, std::move(broadcast)), 0};
}

Value map(Value x, const std::function<Expr(Expr)>& body) {
  return map(Values{x}, [&](const Exprs& elements) { return body(elements[0]); });
}

}  // namespace ingot
