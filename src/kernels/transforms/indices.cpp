#include "kernels/transforms/indices.hpp"

#include <algorithm>

#include "kernels/dataflow.hpp"

namespace ingot::kernels {

Expression index_literal(int64_t value) {
  return {.kind = Expression::Kind::Literal, .dtype = DType::I64, .literal = {DType::I64, value}};
}

Expression of_indices(Expression::Kind kind, Expression a, Expression b) {
  return {kind, DType::I64, {std::move(a), std::move(b)}};
}

Expression of_indices(ScalarOp op, Expression a, Expression b) {
  const bool compares = op == ScalarOp::Less || op == ScalarOp::LessEqual;
  return {Expression::Kind::Apply,
          compares ? DType::Bool : DType::I64,
          {std::move(a), std::move(b)},
          0,
          op};
}

Expression size_expression(const Definition& kernel, const Sym& size) {
  using enum Expression::Kind;
  const auto of_atom = [&](const AtomRef& x) -> Expression {
    if (x->is_variable()) {
      const int number = std::ranges::find(kernel.dims, Sym(x)) - kernel.dims.begin();
      return {Size, DType::I64, {}, number};
    }
    return of_indices(x->kind == Atom::Kind::Div   ? FloorDivide
                      : x->kind == Atom::Kind::Min ? Smaller
                                                   : Larger,
                      size_expression(kernel, x->a), size_expression(kernel, x->b));
  };
  Expression sum = index_literal(size.constant_term());
  for (const Term& term : size.terms()) {
    Expression product = index_literal(term.coefficient);
    for (const AtomRef& x : term.factors) product = of_indices(ScalarOp::Mul, product, of_atom(x));
    sum = of_indices(ScalarOp::Add, sum, product);
  }
  return sum;
}

Expression add_variable(Definition& kernel, DType dtype) {
  const int number = kernel.variables.size();
  kernel.variables.push_back({fmt::format("?{}", number), dtype});
  return {Expression::Kind::Variable, dtype, {}, number};
}

bool may_fail(const Expression& x) {
  return any_expression(x, [](const Expression& y) {
    using enum Expression::Kind;
    return y.kind == Load ||
           ((y.kind == FloorDivide || y.kind == Modulo) &&
            (y.operands[1].kind != Literal || y.operands[1].literal.to_double() == 0));
  });
}

}  // namespace ingot::kernels
