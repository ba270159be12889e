#include "kernels/evaluator.hpp"

#include "base/vectors.hpp"
#include "kernels/exact.hpp"
#include "loops/lower_scalar.hpp"
#include "loops/math.hpp"

namespace ingot::kernels {
namespace {

using loops::Builder;
using loops::Formula;
using loops::Register;
using loops::Registers;

Register operate(ScalarOp op, DType result, DType type, const Registers& operands) {
  const loops::Function& function = operands[0].builder().function();
  if ((op == ScalarOp::Sin || op == ScalarOp::Cos) && type == DType::F32 && function.has_own_sine &&
      !function.is_reproducible)
    return loops::sine_of_vector(op, operands[0]);
  return loops::lower(op, result, std::vector(operands.size(), type), operands);
}

}  // namespace

Computed Evaluator::exactly(const Sym& value) const {
  const Formula formula = Formula::trace([&](Builder& b) { return Registers{b.evaluate(value)}; });
  return {instantiate(b_, formula, {}, scope_.lanes)[0], value};
}

void Evaluator::check(Register holds, const std::string& message) const {
  if (holds.known() == Scalar(DType::Bool, true)) return;
  const Register active = scope_.lanes.mask ? guard_ & *scope_.lanes.mask : guard_;
  b_.check(active.known() == Scalar(DType::Bool, true) ? holds : holds | ~active,
           scope_.fault(message));
}

Register Evaluator::test(const Sym& non_negative) const {
  const auto implies = [&](const Sym& fact) { return range(non_negative - fact).low >= 0; };
  return std::ranges::any_of(scope_.facts, implies) ? b_.literal({DType::Bool, true})
                                                    : test_lanes(b_, non_negative, scope_.lanes);
}

Computed Evaluator::compute(const Expression& x) const {
  const auto operand = [&](int i) { return compute(x.operands[i]).value; };
  switch (x.kind) {
    using enum Expression::Kind;
    case Literal:
      return x.dtype == DType::I64 ? exactly(x.literal.to_int())
                                   : Computed{loops::hold(b_, x.literal)};
    case Variable:
      return scope_.known[x.number] ? exactly(*scope_.known[x.number])
                                    : Computed{scope_.read(x.number)};
    case Size: return exactly(scope_.dims[x.number]);
    case Load: return {access(x.number, x.operands, x.message, std::nullopt)};
    case Apply: return apply(x);
    case FloorDivide:
    case Modulo: return divide(x);
    case And:
    case Or: {
      const Register first = operand(0);
      const Register second =
          only_where(x.kind == And ? first : ~first).compute(x.operands[1]).value;
      return {x.kind == And ? first & second : first | second};
    }
    case Choose: {
      const Register condition = operand(0);
      const Register chosen = only_where(condition).compute(x.operands[1]).value;
      return {where(condition, chosen, only_where(~condition).compute(x.operands[2]).value)};
    }
    case Larger:
    case Smaller: {
      const Computed a = compute(x.operands[0]);
      const Computed b = compute(x.operands[1]);
      if (is_modest(a.exact, 62) && is_modest(b.exact, 62))
        return exactly(x.kind == Larger ? max(*a.exact, *b.exact) : min(*a.exact, *b.exact));
      return {combine(x, a.value, b.value)};
    }
    case IntegerPower: {
      Register power = loops::hold(b_, {x.dtype, 1});
      Register square = operand(0);
      for (int rest = x.number; rest > 0; rest /= 2, square = square * square) {
        if (rest % 2 == 1) power = power * square;
      }
      return {power};
    }
  }
  __builtin_unreachable();
}

Register Evaluator::combine(const Expression& x, Register a, Register b) {
  const DType type = x.operands[0].dtype;
  if (x.kind == Expression::Kind::Apply) return operate(x.op, x.dtype, type, {a, b});
  return where(operate(ScalarOp::Less, DType::Bool, type,
                       x.kind == Expression::Kind::Larger ? Registers{a, b} : Registers{b, a}),
               b, a);
}

Computed Evaluator::apply(const Expression& x) const {
  const auto operands =
      transformed(x.operands, [&](const Expression& operand) { return compute(operand); });
  const auto exacts = transformed(operands, std::mem_fn(&Computed::exact));
  if (const std::optional<Sym> exact = exact_result(x.op, exacts)) return exactly(*exact);
  if (x.op == ScalarOp::Less || x.op == ScalarOp::LessEqual) {
    if (const std::optional<Sym> excess = exact_result(ScalarOp::Sub, exacts))
      return {test_lanes(b_, -*excess - (x.op == ScalarOp::Less ? 1 : 0), scope_.lanes)};
  }
  return {operate(x.op, x.dtype, x.operands[0].dtype,
                  transformed(operands, std::mem_fn(&Computed::value)))};
}

Computed Evaluator::divide(const Expression& x) const {
  const bool wants_quotient = x.kind == Expression::Kind::FloorDivide;
  const auto [a, exact_a] = compute(x.operands[0]);
  const auto [b, exact_b] = compute(x.operands[1]);
  if (is_modest(exact_a, 62) && is_modest(exact_b, 32) && provably_le(0, *exact_b)) {
    check(test_lanes(b_, *exact_b - 1, scope_.lanes), x.message);
    return exactly(wants_quotient ? *exact_a / *exact_b : *exact_a % *exact_b);
  }
  if (is_integer(x.dtype)) check(not_equal(b, 0), x.message);
  const Register remainder = operate(ScalarOp::Rem, x.dtype, x.dtype, {a, b});
  const Register went_up = not_equal(remainder, 0) & (less(remainder, 0) ^ less(b, 0));
  if (!wants_quotient) return {where(went_up, remainder + b, remainder)};
  const Register truncated = is_integer(x.dtype)
                                 ? operate(ScalarOp::Div, x.dtype, x.dtype, {a, b})
                                 : where(equal(b, 0), a / b, round((a - remainder) / b));
  return {where(went_up & not_equal(b, 0), truncated - 1, truncated)};
}

void Evaluator::store(const Statement& statement) const {
  const Register value = compute(statement.expressions.back()).value;
  access(statement.number, std::span(statement.expressions).first(statement.expressions.size() - 1),
         statement.message, value);
}

Register Evaluator::access(int buffer, std::span<const Expression> index,
                           const std::string& message, std::optional<Register> stored) const {
  const auto& [dtype, shape] = scope_.types[buffer];
  Access noted{buffer, {}, stored.has_value()};
  Sym offset;
  std::optional<Register> displacement;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const auto [position, exact] = compute(index[axis]);
    const Sym stride = product(part(shape, axis + 1));
    noted.index.push_back(exact);
    if (is_modest(exact, 62) && (stride == 1 || is_modest(exact, 42))) {
      check(test(*exact) & test(shape[axis] - 1 - *exact), message);
      offset += *exact * stride;
    } else {
      check(less(bitcast(position, DType::U64), bitcast(b_.evaluate(shape[axis]), DType::U64)),
            message);
      const Register step = position * b_.evaluate(stride);
      displacement = displacement ? *displacement + step : step;
    }
  }
  scope_.accesses.push_back(std::move(noted));

  // As a formula, so that it gets the loads and stores that suit the lanes' addresses.
  const loops::Type type{loops::holder_of(dtype)};
  const Formula formula = Formula::trace([&](Builder& b) {
    loops::Address address{scope_.buffer(buffer), offset, std::nullopt,
                           b.parameter(0, DType::Bool).id()};
    if (displacement) address.displacement = b.parameter(1, DType::I64).id();
    if (!stored) return Registers{b.load(address, type)};
    b.store(address, b.parameter(2, type.dtype));
    return Registers{};
  });
  const Registers results =
      instantiate(b_, formula, {}, scope_.lanes,
                  {guard_, displacement.value_or(guard_), stored.value_or(guard_)});
  return stored ? *stored : results[0];
}

}  // namespace ingot::kernels
