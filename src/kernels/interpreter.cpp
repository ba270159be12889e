#include "kernels/interpreter.hpp"

#include <array>

#include "base/check.hpp"
#include "base/interrupt.hpp"
#include "base/vectors.hpp"
#include "kernels/nests/find.hpp"
#include "kernels/sizes.hpp"

namespace ingot::kernels {
namespace {

constexpr int64_t kIterationsBetweenInterrupts = 1 << 14;

Scalar operate(ScalarOp op, Scalar a, Scalar b) { return apply(op, a.dtype(), std::array{a, b}); }

bool holds(ScalarOp comparison, Scalar a, Scalar b) {
  return apply(comparison, DType::Bool, std::array{a, b}).bits() != 0;
}

Scalar divide(const Expression& x, Scalar a, Scalar b) {
  using enum ScalarOp;
  const DType type = a.dtype();
  const Scalar zero(type, 0);
  const bool is_by_zero = holds(Equal, b, zero);
  if (is_by_zero && is_integer(type)) fail("{}", x.message);
  const Scalar remainder = operate(Rem, a, b);
  const bool went_up =
      holds(NotEqual, remainder, zero) && holds(Less, remainder, zero) != holds(Less, b, zero);
  if (x.kind == Expression::Kind::Modulo) return went_up ? operate(Add, remainder, b) : remainder;
  if (is_by_zero) return operate(Div, a, b);
  Scalar truncated = operate(Div, operate(Sub, a, remainder), b);
  if (is_float(type)) truncated = apply(Round, type, std::array{truncated});
  return went_up ? operate(Sub, truncated, {type, 1}) : truncated;
}

Scalar integer_power(Scalar base, int exponent) {
  Scalar power(base.dtype(), 1);
  for (; exponent > 0; exponent /= 2, base = operate(ScalarOp::Mul, base, base)) {
    if (exponent % 2 == 1) power = operate(ScalarOp::Mul, power, base);
  }
  return power;
}

class Interpreter {
 public:
  Interpreter(const Definition& kernel, const std::vector<Tensor>& arguments,
              const Rounding& rounding, int64_t most_iterations)
      : rounding_(rounding),
        most_iterations_(most_iterations),
        buffers_(arguments),
        variables_(transformed(kernel.variables, [&](const Variable& x) {
          return Scalar(rounding.type_for(x.dtype), 0);
        })) {
    const auto value_of = [](const Sym& size) { return size.constant().value(); };
    const Shape dims =
        dims_from(kernel, sequence(0, kernel.argument_count),
                  transformed(arguments, [](const Tensor& x) { return to_shape(x.shape()); }));
    dims_ = transformed(dims, value_of);
    for (const auto& [dtype, shape] : part(buffer_types(kernel, dims), arguments.size())) {
      const std::optional<Tensor>& table = kernel.buffers[buffers_.size()].table;
      buffers_.push_back(table ? *table
                               : Tensor(rounding.type_for(dtype), transformed(shape, value_of)));
    }
  }

  void run(const Statements& block) {
    for (const Statement& statement : block) run(statement);
  }

  int64_t iterations() const { return iterations_; }

 private:
  void run(const Statement& statement) {
    const std::span expressions(statement.expressions);
    switch (statement.kind) {
      using enum Statement::Kind;
      case Assign: variables_[statement.number] = compute(expressions[0]); return;
      case Store: {
        const Scalar value = compute(expressions.back());
        const Tensor& buffer = buffers_[statement.number];
        return set_element(buffer, position_in(buffer, expressions, statement.message), value);
      }
      case Clear: std::ranges::fill(buffers_[statement.number].bytes(), std::byte()); return;
      case Assert:
        if (!test(expressions[0])) fail("{}", statement.message);
        return;
      case If: return run(test(expressions[0]) ? statement.body : statement.otherwise);
      case While:
        while (test(expressions[0])) iterate(statement);
        return;
      case For:
      case Parallel:
        for (int64_t i = 0, count = compute(expressions[0]).to_int(); i < count; ++i) {
          variables_[statement.number] = {DType::I64, i};
          iterate(statement);
        }
    }
  }

  void iterate(const Statement& loop) {
    if (++iterations_ % kIterationsBetweenInterrupts == 0) check_for_interrupt();
    if (iterations_ > most_iterations_) fail("the kernel's loops don't end");
    run(loop.body);
  }

  int64_t position_in(const Tensor& buffer, std::span<const Expression> index,
                      const std::string& message) const {
    int64_t position = 0;
    for (size_t axis = 0; const int64_t size : buffer.shape()) {
      const int64_t along = compute(index[axis++]).to_int();
      if (along < 0 || along >= size) fail("{}", message);
      position = position * size + along;
    }
    return position;
  }

  bool test(const Expression& x) const { return compute(x).bits() != 0; }

  Scalar compute(const Expression& x) const {
    const std::span operands(x.operands);
    switch (x.kind) {
      using enum Expression::Kind;
      case Literal: return held(x.literal);
      case Variable: return variables_[x.number];
      case Size: return {DType::I64, dims_[x.number]};
      case Load:
        return held(
            get_element(buffers_[x.number], position_in(buffers_[x.number], operands, x.message)));
      case And: return {DType::Bool, test(operands[0]) && test(operands[1])};
      case Or: return {DType::Bool, test(operands[0]) || test(operands[1])};
      case Choose: return compute(operands[test(operands[0]) ? 1 : 2]);
      default: break;
    }
    std::array<Scalar, 3> in;
    for (size_t i = 0; i < operands.size(); ++i) in.at(i) = compute(operands[i]);
    switch (x.kind) {
      using enum Expression::Kind;
      case FloorDivide:
      case Modulo: return divide(x, in[0], in[1]);
      case Larger: return in[holds(ScalarOp::Less, in[0], in[1])];
      case Smaller: return in[holds(ScalarOp::Less, in[1], in[0])];
      case IntegerPower: return integer_power(in[0], x.number);
      default: break;
    }
    // The bits of a float mean something only in its own type.
    if (x.op == ScalarOp::Bitcast)
      return held(apply(x.op, x.dtype, std::array{in[0].cast(operands[0].dtype)}));
    const auto used = std::span(in).first(operands.size());
    const Scalar result = apply(x.op, rounding_.type_for(x.dtype), used);
    return rounding_.adjust ? rounding_.adjust(x.op, used, result) : result;
  }

  Scalar held(Scalar x) const {
    const DType type = rounding_.type_for(x.dtype());
    return type == x.dtype() ? x : x.cast(type);
  }

  const Rounding& rounding_;
  int64_t most_iterations_;
  std::vector<Tensor> buffers_;
  std::vector<Scalar> variables_;
  std::vector<int64_t> dims_;
  int64_t iterations_ = 0;
};

}  // namespace

int64_t interpret(const Definition& kernel, const std::vector<Tensor>& arguments,
                  const Rounding& rounding, int64_t most_iterations) {
  Interpreter interpreter(kernel, arguments, rounding, most_iterations);
  interpreter.run(kernel.body);
  return interpreter.iterations();
}

}  // namespace ingot::kernels
