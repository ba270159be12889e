#pragma once

#include <unordered_map>

#include "base/sym.hpp"

namespace ingot {

/// The least values that dimensions can have, once some conditions have been checked.
///
/// A Sym takes any dimension to be possibly 0, so the length of `x[n - 1:]` is a knot of minima and
/// maxima. Where n is known to be at least 1, writing it as 1 + n' lets the simplifier untie that.
class LeastSizes {
 public:
  /// Notes that `non_negative` >= 0. Only a condition on a single dimension teaches anything.
  void learn(const Sym& non_negative);

  /// `x`, which has no index variable, with each dimension standing for its excess over its least
  /// value.
  Sym to_excess(const Sym& x) const { return shifted(x, 1); }
  Sym from_excess(const Sym& x) const { return shifted(x, -1); }

  /// Equals `x` wherever the conditions hold.
  Sym simplified(const Sym& x) const { return from_excess(to_excess(x)); }

 private:
  Sym shifted(const Sym& x, int sign) const;

  std::unordered_map<Sym, int64_t> least_;
};

}  // namespace ingot
