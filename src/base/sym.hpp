// Symbolic integers: the sizes of tensors and the indices into them.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace ingot {

struct Atom;
/// Atoms are interned, so equal atoms are equal pointers.
using AtomRef = std::shared_ptr<const Atom>;

/// A coefficient times a product of atoms.
struct Term {
  int64_t coefficient;
  std::vector<AtomRef> factors;

  bool operator==(const Term&) const = default;
};

/// Inclusive bounds. The extremes of int64_t stand for the infinities.
struct Interval {
  int64_t low;
  int64_t high;
};

/// An integer expression, always in one normal form: a polynomial over atoms.
///
/// Division rounds down and needs a positive divisor. There is no remainder atom: `x % d` is
/// `x - d * (x / d)`, so the digits of a reshaped index cancel when they are put together again.
class Sym {
 public:
  Sym(int64_t value = 0) : constant_(value) {}
  /// Sorts the terms and merges like ones.
  Sym(int64_t constant, std::vector<Term> terms);
  explicit Sym(AtomRef atom);

  /// A size that is chosen at run time, from 0 to 2^31 - 1. Equal names are equal sizes.
  static Sym dim(std::string name);
  /// A variable that takes values from 0 to `extent` - 1. It is 0 if that is the only one.
  static Sym index(std::string name, Sym extent);

  int64_t constant_term() const { return constant_; }
  Sym with_constant_term(int64_t constant) const;
  std::span<const Term> terms() const;
  bool is_constant() const { return !terms_; }
  std::optional<int64_t> constant() const;
  /// The atom, if the expression is nothing more.
  const Atom* atom() const;

  /// Whether the normal forms are the same. Sizes that differ in form may still be equal.
  bool operator==(const Sym& other) const;
  size_t hash() const;
  std::string str() const;

 private:
  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Atom {
  enum class Kind : uint8_t { Dim, Index, Div, Min, Max };

  Kind kind;
  std::string name;
  /// The operands. An Index has its extent in `a`.
  Sym a;
  Sym b;
  /// Depends on structure alone, so the order of terms is the same in every run.
  size_t hash = 0;
  Interval range{};
  bool has_index = false;
  int64_t complexity = 1;

  bool is_variable() const { return kind == Kind::Dim || kind == Kind::Index; }
};

/// Overflow of a coefficient is a UserError.
Sym operator+(const Sym& a, const Sym& b);
Sym operator-(const Sym& a, const Sym& b);
Sym operator-(const Sym& a);
Sym operator*(const Sym& a, const Sym& b);
Sym operator/(const Sym& a, const Sym& b);
Sym operator%(const Sym& a, const Sym& b);
Sym ceil_div(const Sym& a, const Sym& b);
Sym min(const Sym& a, const Sym& b);
Sym max(const Sym& a, const Sym& b);
inline Sym& operator+=(Sym& a, const Sym& b) { return a = a + b; }
inline Sym& operator*=(Sym& a, const Sym& b) { return a = a * b; }

/// Bounds on all values of `x`; not always the tightest.
Interval range(const Sym& x);
/// True only if `a <= b` for all values of the variables.
bool provably_le(const Sym& a, const Sym& b);
inline bool provably_lt(const Sym& a, const Sym& b) { return provably_le(a + 1, b); }

/// Pairs of a variable and what takes its place. A constant in place of a variable is ignored.
using Bindings = std::vector<std::pair<Sym, Sym>>;
Sym substitute(const Sym& x, const Bindings& bindings);

/// The variables in `x`, each once.
std::vector<Sym> variables(const Sym& x);
bool depends_on(const Sym& x, const Sym& variable);

/// How much `x` grows with each step of `variable`, if all steps are the same.
std::optional<Sym> slope(const Sym& x, const Sym& variable);

/// The value of `x`. As in generated code, a divisor below 1 counts as 1.
int64_t evaluate(const Sym& x, const std::function<int64_t(const Atom& variable)>& value_of);

/// The count of atoms in `x` when it is written out, which bounds the work of visiting it.
int64_t complexity(const Sym& x);

/// A typical value of `x`, for choices that only affect speed.
int64_t estimate(const Sym& x);

/// The same where the dimensions are an image's sides. These shrink by a large factor inside a
/// network, so they are taken to be larger.
int64_t estimate_for_image(const Sym& x);

}  // namespace ingot

template <>
struct std::hash<ingot::Sym> {
  size_t operator()(const ingot::Sym& x) const { return x.hash(); }
};
