// The normal form of symbolic integers: interning, ring arithmetic, substitution and printing.
#include "base/sym.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "base/check.hpp"
#include "base/sym_internal.hpp"
#include "base/vectors.hpp"

namespace ingot {
namespace {

size_t mix(size_t seed, size_t value) {
  seed = (seed ^ value) * 0x9e3779b97f4a7c15;
  return seed ^ (seed >> 29);
}

int64_t checked_add(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) fail("a size overflows 64 bits");
  return a;
}

int64_t checked_mul(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) fail("a size overflows 64 bits");
  return a;
}

/// Higher degrees come first, which makes this a monomial order, as long division needs.
bool term_before(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, atom_before);
}

void append_scaled(std::vector<Term>& terms, const Sym& x, int64_t factor) {
  if (factor == 0) return;
  for (const Term& term : x.terms())
    terms.push_back({checked_mul(term.coefficient, factor), term.factors});
}

/// `a + factor * b`
Sym add_scaled(const Sym& a, const Sym& b, int64_t factor) {
  const int64_t constant = checked_add(a.constant_term(), checked_mul(b.constant_term(), factor));
  if (b.is_constant()) return a.with_constant_term(constant);
  if (a.is_constant() && factor == 1) return b.with_constant_term(constant);
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  append_scaled(terms, a, 1);
  append_scaled(terms, b, factor);
  return {constant, std::move(terms)};
}

/// An atom leaves the table with its last reference, so a long-lived process doesn't grow.
class AtomTable {
 public:
  AtomRef intern(Atom atom) {
    std::vector<AtomRef> seen;  // Released after the lock, which a last release takes.
    const std::lock_guard lock(mutex_);
    for (auto [entry, end] = atoms_.equal_range(atom.hash); entry != end; ++entry) {
      const AtomRef& known = seen.emplace_back(entry->second.lock());
      if (known && std::tie(known->kind, known->name, known->a, known->b) ==
                       std::tie(atom.kind, atom.name, atom.a, atom.b)) {
        return known;
      }
    }
    AtomRef fresh(new Atom(std::move(atom)), [this](const Atom* last) { release(last); });
    atoms_.emplace(fresh->hash, fresh);
    return fresh;
  }

 private:
  void release(const Atom* atom) {
    const std::unique_ptr<const Atom> owned(atom);
    const std::lock_guard lock(mutex_);
    for (auto [entry, end] = atoms_.equal_range(atom->hash); entry != end;) {
      entry = entry->second.expired() ? atoms_.erase(entry) : std::next(entry);
    }
  }

  std::mutex mutex_;
  std::unordered_multimap<size_t, std::weak_ptr<const Atom>> atoms_;
};

bool has_index(const Sym& x) {
  return std::ranges::any_of(x.terms(), [](const Term& term) {
    return std::ranges::any_of(term.factors, [](const AtomRef& atom) { return atom->has_index; });
  });
}

std::string atom_text(const AtomRef& atom) {
  const auto operand = [](const Sym& x) {
    return x.is_constant() || x.atom() ? x.str() : "(" + x.str() + ")";
  };
  switch (atom->kind) {
    case Atom::Kind::Div: return fmt::format("({}/{})", operand(atom->a), operand(atom->b));
    case Atom::Kind::Min: return fmt::format("min({}, {})", atom->a, atom->b);
    case Atom::Kind::Max: return fmt::format("max({}, {})", atom->a, atom->b);
    default: return printable(atom->name);
  }
}

void collect_variables(const Sym& x, std::vector<const Atom*>& seen, std::vector<Sym>& found) {
  for (const Term& term : x.terms()) {
    for (const AtomRef& atom : term.factors) {
      if (contains(seen, atom.get())) continue;
      seen.push_back(atom.get());
      if (atom->is_variable()) {
        found.emplace_back(atom);
      } else {
        collect_variables(atom->a, seen, found);
        collect_variables(atom->b, seen, found);
      }
    }
  }
}

class Substitution {
 public:
  explicit Substitution(const Bindings& bindings)
      : bindings_(bindings), binds_dims_(std::ranges::any_of(bindings, [](const auto& binding) {
          return binding.first.atom() && !binding.first.atom()->has_index;
        })) {}

  Sym operator()(const Sym& x) {
    int64_t constant = x.constant_term();
    std::vector<Term> terms;
    for (const Term& term : x.terms()) {
      Sym product = 1;
      for (const AtomRef& atom : term.factors) product *= (*this)(atom);
      constant = checked_add(constant, checked_mul(product.constant_term(), term.coefficient));
      append_scaled(terms, product, term.coefficient);
    }
    return {constant, std::move(terms)};
  }

 private:
  Sym operator()(const AtomRef& atom) {
    for (const auto& [variable, value] : bindings_) {
      if (variable.atom() == atom.get()) return value;
    }
    if (atom->is_variable() || (!binds_dims_ && !atom->has_index)) return Sym(atom);
    if (const auto known = results_.find(atom.get()); known != results_.end()) return known->second;
    const Sym a = (*this)(atom->a);
    const Sym b = (*this)(atom->b);
    return results_[atom.get()] = a == atom->a && b == atom->b    ? Sym(atom)
                                  : atom->kind == Atom::Kind::Div ? a / b
                                  : atom->kind == Atom::Kind::Min ? min(a, b)
                                                                  : max(a, b);
  }

  const Bindings& bindings_;
  bool binds_dims_;
  std::unordered_map<const Atom*, Sym> results_;
};

int64_t evaluate(const Atom& atom, const std::function<int64_t(const Atom&)>& value_of) {
  if (atom.is_variable()) return value_of(atom);
  const int64_t a = evaluate(atom.a, value_of);
  const int64_t b = evaluate(atom.b, value_of);
  if (atom.kind == Atom::Kind::Div) return floor_div(a, std::max<int64_t>(b, 1));
  return atom.kind == Atom::Kind::Min ? std::min(a, b) : std::max(a, b);
}

double typical_value(const Sym& x, double dim);

double typical_value(const Atom& atom, double dim) {
  if (atom.is_variable()) return atom.has_index ? 0 : dim;
  const double a = typical_value(atom.a, dim);
  const double b = typical_value(atom.b, dim);
  if (atom.kind == Atom::Kind::Div) return std::floor(a / std::max(b, 1.0));
  return atom.kind == Atom::Kind::Min ? std::min(a, b) : std::max(a, b);
}

/// In float64, since a product of many dimensions would overflow.
double typical_value(const Sym& x, double dim) {
  auto sum = static_cast<double>(x.constant_term());
  for (const Term& term : x.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const AtomRef& atom : term.factors) product *= typical_value(*atom, dim);
    sum += product;
  }
  return sum;
}

int64_t estimate_with(const Sym& x, double dim) {
  constexpr double kFar = 0x1p53;
  return static_cast<int64_t>(std::clamp(typical_value(x, dim), -kFar, kFar));
}

}  // namespace

bool atom_before(const AtomRef& a, const AtomRef& b) {
  return a != b && std::tie(a->kind, a->name, a->hash) < std::tie(b->kind, b->name, b->hash);
}

Sym make_atom(Atom::Kind kind, std::string name, Sym a, Sym b) {
  // Never destroyed: static Syms may outlive any static table.
  static auto* const table = new AtomTable;
  Atom atom{kind, std::move(name), std::move(a), std::move(b)};
  atom.hash =
      mix(mix(mix(static_cast<size_t>(kind), std::hash<std::string>()(atom.name)), atom.a.hash()),
          atom.b.hash());
  if (!atom.is_variable()) atom.complexity += complexity(atom.a) + complexity(atom.b);
  atom.range = atom_range(atom);
  atom.has_index = kind == Atom::Kind::Index || has_index(atom.a) || has_index(atom.b);
  return Sym(table->intern(std::move(atom)));
}

Sym::Sym(int64_t constant, std::vector<Term> terms) : constant_(constant) {
  std::ranges::sort(terms, term_before);
  size_t kept = 0;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant_ = checked_add(constant_, term.coefficient);
    } else if (kept > 0 && terms[kept - 1].factors == term.factors) {
      terms[kept - 1].coefficient = checked_add(terms[kept - 1].coefficient, term.coefficient);
    } else {
      std::swap(terms[kept++], term);
    }
  }
  terms.resize(kept);
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  if (!terms.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(terms));
}

Sym::Sym(AtomRef atom) : constant_(0) {
  std::vector<Term> terms(1, {.coefficient = 1});
  terms[0].factors.push_back(std::move(atom));
  terms_ = std::make_shared<const std::vector<Term>>(std::move(terms));
}

Sym Sym::with_constant_term(int64_t constant) const {
  Sym result = *this;
  result.constant_ = constant;
  return result;
}

Sym Sym::dim(std::string name) { return make_atom(Atom::Kind::Dim, std::move(name), 0, 0); }

Sym Sym::index(std::string name, Sym extent) {
  if (range(extent).high <= 1) return 0;
  return make_atom(Atom::Kind::Index, std::move(name), std::move(extent), 0);
}

std::span<const Term> Sym::terms() const { return terms_ ? *terms_ : std::span<const Term>(); }

std::optional<int64_t> Sym::constant() const {
  return is_constant() ? std::optional(constant_) : std::nullopt;
}

const Atom* Sym::atom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms()[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

bool Sym::operator==(const Sym& other) const {
  return constant_ == other.constant_ &&
         (terms_ == other.terms_ || std::ranges::equal(terms(), other.terms()));
}

size_t Sym::hash() const {
  size_t result = mix(1, constant_);
  for (const Term& term : terms()) {
    result = mix(result, term.coefficient);
    for (const AtomRef& atom : term.factors) result = mix(result, atom->hash);
  }
  return result;
}

std::string Sym::str() const {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& factors) {
    text += text.empty() ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + ");
    const uint64_t magnitude = coefficient < 0 ? -static_cast<uint64_t>(coefficient) : coefficient;
    if (magnitude != 1 || factors.empty()) text += fmt::to_string(magnitude);
    text += (magnitude != 1 && !factors.empty() ? "*" : "") + factors;
  };
  for (const Term& term : terms()) {
    append(term.coefficient, fmt::to_string(fmt::join(transformed(term.factors, atom_text), "*")));
  }
  if (constant_ != 0 || text.empty()) append(constant_, "");
  return text;
}

Sym operator+(const Sym& a, const Sym& b) { return add_scaled(a, b, 1); }
Sym operator-(const Sym& a, const Sym& b) { return add_scaled(a, b, -1); }
Sym operator-(const Sym& a) { return a * -1; }

Sym operator*(const Sym& a, const Sym& b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  std::vector<Term> terms;
  append_scaled(terms, a, b.constant_term());
  append_scaled(terms, b, a.constant_term());
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) {
      Term& term = terms.emplace_back(Term{checked_mul(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), atom_before);
    }
  }
  return {checked_mul(a.constant_term(), b.constant_term()), std::move(terms)};
}

Sym substitute(const Sym& x, const Bindings& bindings) {
  return x.is_constant() ? x : Substitution(bindings)(x);
}

std::vector<Sym> variables(const Sym& x) {
  std::vector<const Atom*> seen;
  std::vector<Sym> found;
  collect_variables(x, seen, found);
  return found;
}

bool depends_on(const Sym& x, const Sym& variable) {
  return variable.atom() && !x.is_constant() && contains(variables(x), variable);
}

std::optional<Sym> slope(const Sym& x, const Sym& variable) {
  if (!depends_on(x, variable)) return 0;
  const auto [coefficient, rest] = factor_out(x, variable.atom());
  if (depends_on(coefficient, variable) || depends_on(rest, variable)) return std::nullopt;
  return coefficient;
}

std::pair<Sym, Sym> factor_out(const Sym& x, const Atom* atom) {
  std::vector<Term> with;
  std::vector<Term> without;
  for (Term term : x.terms()) {
    const auto found = std::ranges::find(term.factors, atom, &AtomRef::get);
    const bool present = found != term.factors.end();
    if (present) term.factors.erase(found);
    (present ? with : without).push_back(std::move(term));
  }
  return {Sym(0, std::move(with)), Sym(x.constant_term(), std::move(without))};
}

int64_t evaluate(const Sym& x, const std::function<int64_t(const Atom&)>& value_of) {
  int64_t sum = x.constant_term();
  for (const Term& term : x.terms()) {
    int64_t product = term.coefficient;
    for (const AtomRef& atom : term.factors) {
      product = checked_mul(product, evaluate(*atom, value_of));
    }
    sum = checked_add(sum, product);
  }
  return sum;
}

int64_t complexity(const Sym& x) {
  int64_t count = 0;
  for (const Term& term : x.terms()) {
    for (const AtomRef& atom : term.factors) count += atom->complexity;
  }
  return std::min<int64_t>(count, INT32_MAX);
}

int64_t estimate(const Sym& x) { return estimate_with(x, 64); }
int64_t estimate_for_image(const Sym& x) { return estimate_with(x, 256); }

}  // namespace ingot
