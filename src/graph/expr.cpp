#include "graph/expr.hpp"

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"

namespace ingot {
namespace {

Expr append(ScalarFunction& function, ScalarFunction::Step step) {
  auto position = std::ranges::find(function.steps, step) - function.steps.begin();
  if (position == function.steps.size()) function.steps.push_back(std::move(step));
  return {&function, static_cast<int>(function.parameters.size() + position)};
}

}  // namespace

DType ScalarFunction::slot_type(int slot) const {
  return slot < parameters.size() ? parameters[slot] : steps[slot - parameters.size()].dtype();
}

std::string ScalarFunction::str() const {
  const auto name = [&](int slot) {
    const bool literal =
        slot >= parameters.size() && steps[slot - parameters.size()].operands.empty();
    return literal ? steps[slot - parameters.size()].literal.str() : fmt::format("${}", slot);
  };
  std::string text = "{";
  for (int slot = parameters.size(); const Step& step : steps) {
    if (!step.operands.empty()) {
      text += fmt::format("${} = {}.{}({}); ", slot, info(step.op).name, step.dtype(),
                          fmt::join(transformed(step.operands, name), ", "));
    }
    ++slot;
  }
  return fmt::format("{}{}}}", text, fmt::join(transformed(results, name), ", "));
}

Expr Expr::literal(Scalar value) const { return append(*function_, {ScalarOp::Cast, {}, value}); }

Expr Expr::apply(ScalarOp op, DType type, std::span<const Expr> operands) {
  ScalarFunction* function = operands[0].function_;
  const auto slots = transformed(operands, [&](const Expr& operand) {
    invariant(operand.function_ == function, "operands belong to one scalar function");
    return operand.slot_;
  });
  return append(*function, {op, slots, Scalar::from_bits(type, 0)});
}

ScalarFunction trace(std::vector<DType> parameters,
                     const std::function<Exprs(const Exprs&)>& body) {
  ScalarFunction function{std::move(parameters), {}, {}};
  const Exprs arguments = transformed(sequence(0, function.parameters.size()),
                                      [&](int slot) { return Expr(&function, slot); });
  function.results = transformed(body(arguments), [](const Expr& x) { return x.slot(); });
  return function;
}

}  // namespace ingot
