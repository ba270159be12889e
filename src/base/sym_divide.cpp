// Division of symbolic integers, where nearly all simplification of indices happens.
#include <algorithm>
#include <numeric>

#include "base/sym_internal.hpp"

namespace ingot {
namespace {

Term leading_term(const Sym& x) {
  return x.is_constant() ? Term{x.constant_term(), {}} : x.terms()[0];
}

bool is_monomial(const Sym& x) {
  return x.is_constant() || (x.terms().size() == 1 && x.constant_term() == 0);
}

std::optional<Term> exact_quotient(const Term& a, const Term& b) {
  if (a.coefficient == INT64_MIN || a.coefficient % b.coefficient != 0 ||
      !std::ranges::includes(a.factors, b.factors, atom_before)) {
    return std::nullopt;
  }
  Term quotient{a.coefficient / b.coefficient, {}};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors),
                              atom_before);
  return quotient;
}

Sym common_factor(const Term& a, const Term& b) {
  Term common{std::gcd(a.coefficient % b.coefficient, b.coefficient), {}};
  std::ranges::set_intersection(a.factors, b.factors, std::back_inserter(common.factors),
                                atom_before);
  return {0, {common}};
}

bool is_digit(const Sym& x, const Sym& base) { return provably_le(0, x) && provably_lt(x, base); }

/// `a / b` for a monomial `b` that divides no term of `a`.
Sym divide_remainder(const Sym& a, const Sym& b) {
  if (is_digit(a, b)) return 0;

  // (g*u + v) / (g*w) is u / w when v is a digit of base g: a lane doesn't change its vector's row.
  for (const Term& term : a.terms()) {
    const Sym g = common_factor(term, leading_term(b));
    if (g == 1 || g == b) continue;
    const auto [u, v] = long_divide(a, g);
    if (is_digit(v, g)) return u / long_divide(b, g).first;
  }

  // (x/d + c) / b is (x + c*d) / (d*b).
  const Sym variable_part = a.with_constant_term(0);
  if (const Atom* inner = variable_part.atom(); inner && inner->kind == Atom::Kind::Div) {
    if (inner->has_index || range(inner->b).low >= 1) {
      return (inner->a + inner->b * a.constant_term()) / (inner->b * b);
    }
  }

  const Sym quotient = make_atom(Atom::Kind::Div, "", a, b);
  const Interval bounds = range(quotient);
  return bounds.low == bounds.high ? bounds.low : quotient;
}

}  // namespace

std::pair<Sym, Sym> long_divide(const Sym& a, const Sym& b) {
  const Term lead = leading_term(b);
  Sym quotient = b.is_constant() ? floor_div(a.constant_term(), lead.coefficient) : 0;
  Sym remainder = a - quotient * b;
  for (size_t next = 0; next < remainder.terms().size();) {
    const auto step = exact_quotient(remainder.terms()[next], lead);
    if (!step) {
      ++next;
      continue;
    }
    // This cancels the term and changes only later ones.
    const Sym part(0, {*step});
    quotient += part;
    remainder = remainder - part * b;
  }
  return {quotient, remainder};
}

Sym operator/(const Sym& a, const Sym& b) {
  if (range(b).high <= 1) return a;
  if (a.is_constant() && b.is_constant()) return floor_div(a.constant_term(), b.constant_term());
  const auto [quotient, remainder] = long_divide(a, b);
  if (remainder == 0) return quotient;
  if (is_monomial(b) && leading_term(b).coefficient > 0) {
    return quotient + divide_remainder(remainder, b);
  }
  if (is_digit(a, b)) return 0;
  return is_digit(remainder, b) ? quotient : make_atom(Atom::Kind::Div, "", a, b);
}

Sym operator%(const Sym& a, const Sym& b) { return range(b).high <= 1 ? 0 : a - a / b * b; }

Sym ceil_div(const Sym& a, const Sym& b) { return (a + b - 1) / b; }

}  // namespace ingot
