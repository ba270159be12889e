#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>
#include <unordered_map>

#include "base/sym.hpp"

namespace ingot::emit {

/// Computes Syms as int64 values. Terms of outer variables are summed first, so that the part of
/// an address that a loop doesn't change can leave the loop.
class Indices {
 public:
  using DimValue = std::function<llvm::Value*(const Atom&)>;

  Indices(llvm::IRBuilder<>& b, DimValue dim_value) : b_(b), dim_value_(std::move(dim_value)) {}

  /// A variable that is bound later counts as further in.
  void bind(const Sym& variable, llvm::Value* value);

  /// From now on, a division by a run-time size is computed once, as soon as its variables are
  /// bound: LLVM moves none out of a branch, for fear of a divisor of 0. No dimension may change
  /// after this.
  void hoist_divisions() { outermost_block_ = b_.GetInsertBlock(); }

  llvm::Value* value(const Sym& x);
  /// The address of element `offset`.
  llvm::Value* element(llvm::Type* type, llvm::Value* base, const Sym& offset);

 private:
  struct Computed {
    llvm::Value* value;
    int depth;
  };

  std::vector<Computed> outermost_first(const Sym& x);
  Computed compute(const Sym& x);
  Computed compute(const Atom& atom);
  const Computed& variable(const Atom& atom) const;
  Computed hoisted(const Atom& division);
  Computed operation(const Atom& atom);

  llvm::IRBuilder<>& b_;
  DimValue dim_value_;
  std::unordered_map<const Atom*, Computed> variables_;
  std::unordered_map<const Atom*, Computed> divisions_;
  /// Each variable, with the block that it is bound in.
  std::vector<std::pair<Sym, llvm::BasicBlock*>> bound_;
  llvm::BasicBlock* outermost_block_ = nullptr;
};

}  // namespace ingot::emit
