#include "import/mlir/standard/scalars.hpp"

#include "base/limits.hpp"
#include "ops/nest/loop_nest.hpp"

namespace ingot::mlir {
namespace {

std::optional<Sym> formula_at(Value x, const Index& at, int steps_left) {
  const Node& node = x.node();
  if (x.dtype() != DType::I64 || steps_left == 0) return std::nullopt;
  const Bindings here = bind_all(index_variables(x.shape()), at);
  if (const auto* counted = node.as<prim::Iota>()) return substitute(counted->value, here);
  // A constant that is computed may cost much to know.
  if (x.rank() == 0 && (!node.is_constant || node.operands.empty())) {
    if (const auto known = x.graph().statics().integers(x)) return known->front();
  }
  if (const auto* moved = node.as<prim::View>(); moved && !moved->fill)
    return formula_at(node.operands[0], substitute(moved->index, here), steps_left - 1);
  const auto* mapped = node.as<prim::Map>();
  if (!mapped || mapped->function.steps.size() != 1) return std::nullopt;
  const auto& [op, slots, literal] = mapped->function.steps[0];
  if (op != ScalarOp::Add && op != ScalarOp::Sub && op != ScalarOp::Mul) return std::nullopt;
  const std::optional<Sym> a = formula_at(node.operands[slots[0]], at, steps_left - 1);
  const std::optional<Sym> b =
      a ? formula_at(node.operands[slots[1]], at, steps_left - 1) : std::nullopt;
  if (!a || !b || complexity(*a) + complexity(*b) > kMaxSizeComplexity) return std::nullopt;
  return op == ScalarOp::Add ? *a + *b : op == ScalarOp::Sub ? *a - *b : *a * *b;
}

}  // namespace

Items same_operands(const Op& op, int count) {
  if (op.scope().points().extents.empty()) return op.uniform(count);
  Shape shape;
  for (int i = 0; i < op.count(); ++i)
    shape = broadcast_shapes(op.graph(), shape, op.input(i).shape());
  const Items spread = transformed(op.operands(), [&](const Item& x) {
    return each(x, [&](Value part) { return broadcast_to(part, shape); });
  });
  return Op(op.scope(), op.syntax(), spread).uniform(count);
}

Item result_of(const Op& op, std::string_view name, const Items& operands) {
  const Operation syntax{op.syntax().place, name};
  Op other(op.scope(), syntax, operands);
  return build(other).at(0);
}

Value as_signed(Value x) {
  if (x.dtype() == DType::Bool) return -cast(x, DType::I8);
  if (!is_integer(x.dtype())) fail("it takes integers, and not {}", x.dtype());
  return bitcast(x, parse_dtype(fmt::format("int{}", bit_width(x.dtype()))).value());
}

Value as_unsigned(Value x) {
  return x.dtype() == DType::Bool ? cast(x, DType::U8)
                                  : bitcast(as_signed(x), unsigned_type(x.dtype()));
}

Value wrapped(Value x, DType type) { return cast(type == DType::Bool ? x & 1 : x, type); }

Item convert_number(const Item& x, DType type, bool is_unsigned) {
  const auto is_whole = [](DType of) { return is_integer(of) || of == DType::Bool; };
  if (x.dtype() == type) return x;
  const Item number = !is_whole(x.dtype()) ? x
                      : is_unsigned        ? as_unsigned(x.real)
                                           : as_signed(x.real);
  if (!is_whole(type)) return convert(number, type);
  if (is_whole(x.dtype())) return wrapped(number.real, type);
  if (type == DType::Bool) return wrapped(cast(x.real, DType::I8), type);
  return cast(cast(x.real, is_unsigned ? unsigned_type(type) : type), type);
}

Value floor_divide(Value a, Value b) {
  return map({a, b}, [](const Exprs& e) {
    const Expr rest = e[0] % e[1];
    const Expr is_rounded_up = not_equal(rest, 0) & not_equal(less(rest, 0), less(e[1], 0));
    return e[0] / e[1] - cast(is_rounded_up, rest.dtype());
  });
}

std::optional<Sym> formula_of(Value x) {
  constexpr int kMostSteps = 10;
  return formula_at(x, index_variables(x.shape()), kMostSteps);
}

Value value_at_points(const Op& op, const Sym& formula) {
  const LoopNest nest(op.graph(), op.scope().points().extents);
  const bool varies = nest.loops_outside({formula}).size() < nest.extents().size();
  return varies ? nest.evaluate(formula) : dim_value(op.graph(), formula);
}

Value index_operand(const Op& op, int position) {
  const Value x = op.real(position);
  if (!is_integer(x.dtype()) || (x.rank() != 0 && x.rank() != op.scope().points().extents.size()))
    fail("operand {} must be an index, but is {}", position, op.input(position));
  return cast(x, DType::I64);
}

Shape mixed_list(const Op& op, Key key, int& next) {
  return transformed(op.attribute(key).items, [&](const Attribute& item) {
    if (item.text == kDynamic) return op.integers_of(next++, 1)[0];
    if (item.kind != Attribute::Kind::Word) fail("{} must hold integers", quote(key.generic));
    return Sym(op.integers(item)[0]);
  });
}

}  // namespace ingot::mlir
