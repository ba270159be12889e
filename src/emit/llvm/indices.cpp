#include "emit/llvm/indices.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"

namespace ingot::emit {

void Indices::bind(const Sym& variable, llvm::Value* value) {
  bound_.emplace_back(variable, b_.GetInsertBlock());
  variables_[variable.atom()] = {value, static_cast<int>(bound_.size())};
}

llvm::Value* Indices::value(const Sym& x) { return compute(x).value; }

llvm::Value* Indices::element(llvm::Type* type, llvm::Value* base, const Sym& offset) {
  for (const Computed& term : outermost_first(offset)) base = b_.CreateGEP(type, base, term.value);
  return b_.CreateGEP(type, base, b_.getInt64(offset.constant_term()));
}

std::vector<Indices::Computed> Indices::outermost_first(const Sym& x) {
  std::vector<Computed> terms = transformed(x.terms(), [&](const Term& term) {
    auto factors = transformed(term.factors, [&](const AtomRef& atom) { return compute(*atom); });
    std::ranges::stable_sort(factors, {}, &Computed::depth);
    llvm::Value* product = b_.getInt64(term.coefficient);
    for (const Computed& factor : factors) product = b_.CreateMul(factor.value, product);
    return Computed{product, factors.back().depth};
  });
  std::ranges::stable_sort(terms, {}, &Computed::depth);
  return terms;
}

Indices::Computed Indices::compute(const Sym& x) {
  Computed sum{b_.getInt64(x.constant_term()), 0};
  for (const Computed& term : outermost_first(x))
    sum = {b_.CreateAdd(term.value, sum.value), term.depth};
  return sum;
}

Indices::Computed Indices::compute(const Atom& atom) {
  if (atom.kind == Atom::Kind::Dim) return {dim_value_(atom), 0};
  if (atom.is_variable()) return variable(atom);
  const bool divides_by_size = atom.kind == Atom::Kind::Div && !atom.b.is_constant();
  return divides_by_size && outermost_block_ ? hoisted(atom) : operation(atom);
}

const Indices::Computed& Indices::variable(const Atom& atom) const {
  const auto found = variables_.find(&atom);
  if (found == variables_.end()) bug("the variable " + quote(atom.name) + " has no value");
  return found->second;
}

Indices::Computed Indices::hoisted(const Atom& division) {
  int depth = 0;
  for (const Sym& x : joined(variables(division.a), variables(division.b))) {
    if (x.atom()->has_index) depth = std::max(depth, variable(*x.atom()).depth);
  }
  // No two bindings have one depth, so this tells whether a variable has been bound anew.
  const auto known = divisions_.find(&division);
  if (known != divisions_.end() && known->second.depth == depth) return known->second;

  const llvm::IRBuilderBase::InsertPointGuard returns_afterwards(b_);
  llvm::BasicBlock* block = depth == 0 ? outermost_block_ : bound_[depth - 1].second;
  const bool is_closed = !block->empty() && block->back().isTerminator();
  b_.SetInsertPoint(block, is_closed ? std::prev(block->end()) : block->end());
  return divisions_[&division] = operation(division);
}

Indices::Computed Indices::operation(const Atom& atom) {
  const auto [x, x_depth] = compute(atom.a);
  const auto [y, y_depth] = compute(atom.b);
  const int depth = std::max(x_depth, y_depth);
  if (atom.kind != Atom::Kind::Div) {
    const auto extreme =
        atom.kind == Atom::Kind::Min ? llvm::Intrinsic::smin : llvm::Intrinsic::smax;
    return {b_.CreateBinaryIntrinsic(extreme, x, y), depth};
  }
  llvm::Value* divisor = b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, y, b_.getInt64(1));
  if (atom.b.is_constant() && provably_le(0, atom.a)) return {b_.CreateUDiv(x, divisor), depth};
  // For a negative x, floor(x / d) is ~(~x / d). This form also hides a quotient from LLVM's
  // strength reduction, which would divide by a run-time size anew at each use of an address.
  llvm::Value* sign = b_.CreateAShr(x, 63);
  return {b_.CreateXor(b_.CreateUDiv(b_.CreateXor(x, sign), divisor), sign), depth};
}

}  // namespace ingot::emit
