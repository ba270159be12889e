#include "lower/size_check.hpp"

#include "base/limits.hpp"

namespace ingot::lower {
namespace {

using loops::Builder;
using loops::Register;

bool is_bounded(Interval bounds) { return bounds.low != INT64_MIN && bounds.high != INT64_MAX; }

/// An upper bound on |x|, in float64, where it can't overflow.
Register magnitude(Builder& b, const Sym& x) {
  const auto number = [&](int64_t value) { return b.literal({DType::F64, value}); };
  if (is_bounded(range(x))) return abs(cast(b.evaluate(x), DType::F64));
  Register sum = abs(number(x.constant_term()));
  for (const Term& term : x.terms()) {
    Register product = abs(number(term.coefficient));
    for (const AtomRef& atom : term.factors) {
      product = product * (is_bounded(atom->range)
                               ? magnitude(b, Sym(atom))
                               : maximum(magnitude(b, atom->a), magnitude(b, atom->b)));
    }
    sum = sum + product;
  }
  return sum;
}

}  // namespace

Register is_within_limit(Builder& b, const Shape& shape) {
  Register elements = b.literal({DType::F64, 1});
  for (const Sym& size : shape) elements = elements * maximum(magnitude(b, size), 1);
  return less_equal(elements, kMaxElements);
}

}  // namespace ingot::lower
