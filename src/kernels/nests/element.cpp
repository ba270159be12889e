#include "kernels/nests/element.hpp"

#include "base/vectors.hpp"

namespace ingot::kernels {
namespace {

bool is_always(const Facts& facts) {
  return std::ranges::all_of(facts, [](const Sym& x) { return provably_le(0, x); });
}

bool is_zero(Value x) {
  const auto* known = x.node().as<prim::Constant>();
  return known && known->tensor.size() == 1 && get_element(known->tensor, 0).bits() == 0;
}

}  // namespace

bool implies(std::span<const Sym> facts, const Sym& x) {
  return provably_le(0, x) ||
         std::ranges::any_of(facts, [&](const Sym& fact) { return range(x - fact).low >= 0; });
}

Value at_deepest(ScalarOp op, DType type, const std::vector<Element>& operands) {
  int depth = 0;
  for (const Element& x : operands) depth = std::max(depth, x.value.rank());
  return Value::apply(op, type, transformed(operands, [&](const Element& x) {
                        return with_trailing_axes(x.value, depth);
                      }));
}

Element negated(const Element& condition) {
  return {.value = ~condition.value, .if_true = condition.if_false, .if_false = condition.if_true};
}

Element both(const Element& a, const Element& b) {
  if (is_always(a.if_true) || is_always(b.if_false)) return b;
  if (is_always(b.if_true) || is_always(a.if_false)) return a;
  return {.value = at_deepest(ScalarOp::And, DType::Bool, {a, b}),
          .if_true = joined(a.if_true, b.if_true)};
}

Element either(const Element& a, const Element& b) { return negated(both(negated(a), negated(b))); }

Element chosen(const Element& condition, const Element& a, const Element& b) {
  if (a.value == b.value || is_always(condition.if_true)) return a;
  if (is_always(condition.if_false)) return b;
  // `continue` sets a flag this way.
  if (is_always(a.if_true)) return either(condition, b);
  if (is_always(b.if_true)) return either(negated(condition), a);
  const auto is_padded = [](const Element& x, const Facts& facts) {
    return std::ranges::all_of(facts, [&](const Sym& y) { return implies(x.inside, y); });
  };
  if (is_zero(b.value) && is_padded(a, condition.if_true)) return a;
  if (is_zero(a.value) && is_padded(b, condition.if_false)) return b;
  return {at_deepest(ScalarOp::Select, a.value.dtype(), {condition, a, b})};
}

}  // namespace ingot::kernels
