// What the files that implement Sym share.
#pragma once

#include "base/sym.hpp"

namespace ingot {

/// Interns an atom as it is, without simplifying.
Sym make_atom(Atom::Kind kind, std::string name, Sym a, Sym b);

/// The order of a term's factors.
bool atom_before(const AtomRef& a, const AtomRef& b);

Interval atom_range(const Atom& atom);

/// `c` and `rest` such that `x == c * atom + rest`, and no term of `rest` has `atom` as a factor.
std::pair<Sym, Sym> factor_out(const Sym& x, const Atom* atom);

/// `q` and `r` such that `a == q * b + r`, where `q` takes each term that `b` divides.
std::pair<Sym, Sym> long_divide(const Sym& a, const Sym& b);

inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace ingot
