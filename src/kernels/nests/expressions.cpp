#include "base/vectors.hpp"
#include "kernels/exact.hpp"
#include "kernels/nests/finite.hpp"
#include "kernels/nests/raiser.hpp"

namespace ingot::kernels {

Element Raiser::exactly(const Sym& x) const { return {nest().evaluate(x), x}; }

Element Raiser::literal(Scalar x) const {
  Element result{.value = constant(graph_, x), .source = constant(graph_, x)};
  if (x.dtype() == DType::I64) result.exact = x.to_int();
  if (x.dtype() == DType::Bool) {
    result.if_true = Facts{x.to_int() - 1};
    result.if_false = Facts{-x.to_int()};
  }
  return result;
}

Element Raiser::variable(int number) const {
  if (accumulators_.contains(number)) throw Refusal();
  if (variables_.contains(number)) return variables_.at(number);
  const std::optional<Sym>& known = surroundings_.known[number];
  return known ? Element{dim_value(graph_, *known), known} : Element{surroundings_.value(number)};
}

Value Raiser::contents(int buffer) const {
  return buffers_.contains(buffer) ? buffers_.at(buffer) : surroundings_.contents(buffer);
}

Sym Raiser::exact(const Expression& x) {
  const std::optional<Sym> value = compute(x).exact;
  if (!is_modest(value, 62)) throw Refusal();
  return *value;
}

Index Raiser::index_of(int buffer, std::span<const Expression> index) {
  const size_t depth = depths_.contains(buffer) ? depths_.at(buffer) : 0;
  return joined(part(nest().counters(), 0, depth),
                transformed(index, [&](const Expression& x) { return exact(x); }));
}

/// Those that can't be proved to be at least 0.
Facts Raiser::margins(int buffer, const Index& index) const {
  const Shape& shape = surroundings_.types[buffer].shape;
  Facts found;
  for (size_t axis = index.size() - shape.size(); const Sym& size : shape) {
    for (const Sym& margin : {index[axis], size - 1 - index[axis]}) {
      if (!provably_le(0, margin)) found.push_back(margin);
    }
    ++axis;
  }
  return found;
}

void Raiser::require(const Sym& non_negative) {
  const auto bounds = nest().bounds_of(non_negative);
  if (!bounds || non_negative == unknown_fact() || provably_lt(bounds->first, 0)) throw Refusal();
  if (!implies(conditions_, bounds->first)) conditions_.push_back(bounds->first);
}

Element Raiser::load(const Expression& x) {
  const Index index = index_of(x.number, x.operands);
  accesses_.push_back({x.number, index, false});
  Facts facts, inside;
  for (const Element& guard : guards_) facts = joined(facts, guard.if_true);
  for (const Sym& margin : margins(x.number, index))
    implies(facts, margin) ? inside.push_back(margin) : require(margin);
  const auto fill = inside.empty() ? std::nullopt : std::optional(Scalar(x.dtype, 0));
  const Value all = contents(x.number);
  const bool is_given = all.node().as<prim::Input>() || all.node().as<prim::Constant>();
  return {.value = nest().read(all, index, fill),
          .inside = inside,
          .source = is_given && inside.empty() ? all : Value()};
}

Element Raiser::compute_if(const Element& condition, const Expression& x) {
  guards_.push_back(condition);
  Element result = compute(x);
  guards_.pop_back();
  return result;
}

Element Raiser::apply(const Expression& x) {
  const auto in = transformed(x.operands, [&](const Expression& y) { return compute(y); });
  const auto exacts = transformed(in, std::mem_fn(&Element::exact));
  if (const std::optional<Sym> value = exact_result(x.op, exacts)) return exactly(*value);
  if (x.op == ScalarOp::Not && x.dtype == DType::Bool) return negated(in[0]);
  Element result{at_deepest(x.op, x.dtype, in)};
  const std::optional<Sym> excess = x.op == ScalarOp::Less || x.op == ScalarOp::LessEqual
                                        ? exact_result(ScalarOp::Sub, exacts)
                                        : std::nullopt;
  if (excess) {
    const Sym margin = -*excess - (x.op == ScalarOp::Less ? 1 : 0);
    result.if_true = Facts{margin};
    result.if_false = Facts{-1 - margin};
  }
  // Padding times a finite weight is zero, so such a product needs no mask.
  for (int side = 0; x.op == ScalarOp::Mul && side < 2; ++side) {
    const Value weights = in[side].source;
    if (!weights || in[1 - side].inside.empty()) continue;
    if (is_float(x.dtype) && !is_known_finite(weights)) {
      if (weights.node().is_constant) continue;
      if (!contains(assumed_finite_, weights)) assumed_finite_.push_back(weights);
    }
    result.inside = in[1 - side].inside;
  }
  return result;
}

Element Raiser::divide(const Expression& x) {
  const Sym a = exact(x.operands[0]);
  const Sym b = exact(x.operands[1]);
  if (!is_modest(b, 32)) throw Refusal();
  require(b - 1);
  return exactly(x.kind == Expression::Kind::FloorDivide ? a / b : a % b);
}

Element Raiser::compute(const Expression& x) {
  const auto operand = [&](int i) { return compute(x.operands[i]); };
  switch (x.kind) {
    using enum Expression::Kind;
    case Literal: return literal(x.literal);
    case Variable: return variable(x.number);
    case Size: return exactly(surroundings_.dims[x.number]);
    case Load: return load(x);
    case Apply: return apply(x);
    case FloorDivide:
    case Modulo: return divide(x);
    case And: {
      const Element first = operand(0);
      return both(first, compute_if(first, x.operands[1]));
    }
    case Or: {
      const Element first = operand(0);
      return either(first, compute_if(negated(first), x.operands[1]));
    }
    case Choose: {
      const Element condition = operand(0);
      const Element first = compute_if(condition, x.operands[1]);
      return chosen(condition, first, compute_if(negated(condition), x.operands[2]));
    }
    case Larger:
    case Smaller: {
      const Element a = operand(0);
      const Element b = operand(1);
      if (is_modest(a.exact, 62) && is_modest(b.exact, 62))
        return exactly(x.kind == Larger ? max(*a.exact, *b.exact) : min(*a.exact, *b.exact));
      const auto ordered = x.kind == Larger ? std::vector{a, b} : std::vector{b, a};
      return chosen({at_deepest(ScalarOp::Less, DType::Bool, ordered)}, b, a);
    }
    case IntegerPower:
      return {map(operand(0).value, [&](Expr square) {
        Expr power = square.literal({x.dtype, 1});
        for (int rest = x.number; rest > 0; rest /= 2, square = square * square) {
          if (rest % 2 == 1) power = power * square;
        }
        return power;
      })};
  }
  __builtin_unreachable();
}

}  // namespace ingot::kernels
