// Proving inequalities between symbolic integers.
#include <algorithm>

#include "base/sym_internal.hpp"
#include "ingot/error.hpp"

namespace ingot {
namespace {

using Wide = __int128;

bool is_infinite(int64_t x) { return x == INT64_MIN || x == INT64_MAX; }

int64_t saturate(Wide x) { return static_cast<int64_t>(std::clamp<Wide>(x, INT64_MIN, INT64_MAX)); }

Interval operator+(Interval a, Interval b) {
  const bool no_floor = a.low == INT64_MIN || b.low == INT64_MIN;
  const bool no_ceiling = a.high == INT64_MAX || b.high == INT64_MAX;
  return {no_floor ? INT64_MIN : saturate(Wide{a.low} + b.low),
          no_ceiling ? INT64_MAX : saturate(Wide{a.high} + b.high)};
}

Interval operator*(Interval a, Interval b) {
  const auto times = [](int64_t x, int64_t y) {
    return saturate(Wide{x} * y * (is_infinite(x) != is_infinite(y) ? 2 : 1));
  };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

/// Proves `x >= 0` by replacing one atom after another with its worst case.
class Prover {
 public:
  bool non_negative(const Sym& x) {
    const Interval bounds = range(x);
    if (bounds.low >= 0) return true;
    if (bounds.high < 0 || --fuel_ < 0) return false;
    const Atom* atom = next_to_eliminate(x);
    if (!atom) return false;

    const auto [c, rest] = factor_out(x, atom);
    const bool rising = range(c).low >= 0;
    if (!rising && range(c).high > 0) return false;
    const auto holds_at = [&](const Sym& value) { return non_negative(c * value + rest); };
    const Sym& a = atom->a;
    const Sym& b = atom->b;

    if (atom->kind == Atom::Kind::Index) return holds_at(rising ? 0 : a - 1);
    if (atom->kind != Atom::Kind::Div) {
      const bool either_bounds_it = rising == (atom->kind == Atom::Kind::Max);
      return either_bounds_it ? holds_at(a) || holds_at(b) : holds_at(a) && holds_at(b);
    }
    // b * (a/b) lies from a - b + 1 to a. A size, unlike an index, may have been divided by 0.
    if (atom->has_index || range(b).low >= 1) {
      const Sym multiple = rising ? a - b + 1 : a;
      const auto [k, remainder] = long_divide(c, b);
      if (non_negative(remainder == 0 ? k * multiple + rest : c * multiple + b * rest + b - 1)) {
        return true;
      }
    }
    const int64_t worst = rising ? atom->range.low : atom->range.high;
    return !is_infinite(worst) && holds_at(worst);
  }

 private:
  /// Compound atoms go before the variables inside them, which may then cancel.
  static const Atom* next_to_eliminate(const Sym& x) {
    const auto priority = [](const Atom& atom) {
      return (atom.has_index ? 2 : 0) + (atom.is_variable() ? 0 : 1);
    };
    const Atom* best = nullptr;
    for (const Term& term : x.terms()) {
      for (const AtomRef& atom : term.factors) {
        if (priority(*atom) > (best ? priority(*best) : 0)) best = atom.get();
      }
    }
    return best;
  }

  int fuel_ = 48;
};

Sym extreme(Atom::Kind kind, const Sym& a, const Sym& b) {
  if (provably_le(a, b)) return kind == Atom::Kind::Min ? a : b;
  if (provably_le(b, a)) return kind == Atom::Kind::Min ? b : a;
  const bool in_order = b.is_constant() || (!a.is_constant() && a.hash() < b.hash());
  return in_order ? make_atom(kind, "", a, b) : make_atom(kind, "", b, a);
}

}  // namespace

Interval atom_range(const Atom& atom) {
  const Interval a = range(atom.a);
  const Interval b = range(atom.b);
  switch (atom.kind) {
    case Atom::Kind::Dim: return {0, INT32_MAX};
    case Atom::Kind::Index: return {0, is_infinite(a.high) ? a.high : a.high - 1};
    case Atom::Kind::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Atom::Kind::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Atom::Kind::Div: break;
  }
  const int64_t smallest = std::max<int64_t>(b.low, 1);
  const int64_t largest = std::max<int64_t>(b.high, 1);
  const auto divide = [](int64_t x, int64_t by) { return is_infinite(x) ? x : floor_div(x, by); };
  return {divide(a.low, a.low < 0 ? smallest : largest),
          divide(a.high, a.high < 0 ? largest : smallest)};
}

Interval range(const Sym& x) {
  Interval sum{x.constant_term(), x.constant_term()};
  for (const Term& term : x.terms()) {
    Interval product{term.coefficient, term.coefficient};
    for (const AtomRef& atom : term.factors) product = product * atom->range;
    sum = sum + product;
  }
  return sum;
}

bool provably_le(const Sym& a, const Sym& b) {
  if (a.is_constant() && b.is_constant()) return a.constant_term() <= b.constant_term();
  if (a == INT64_MIN || b == INT64_MAX) return true;
  try {
    return Prover().non_negative(b - a);
  } catch (const UserError&) {
    // The proof overflowed, which says nothing about the sizes themselves.
    return range(a).high < range(b).low;
  }
}

Sym min(const Sym& a, const Sym& b) { return extreme(Atom::Kind::Min, a, b); }
Sym max(const Sym& a, const Sym& b) { return extreme(Atom::Kind::Max, a, b); }

}  // namespace ingot
